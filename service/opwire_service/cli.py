"""`opwire serve`, and the options that other serving commands share with it."""

from typing import Annotated

import typer

from opwire_service import serving

Host = Annotated[str, typer.Option(envvar="OPWIRE_HOST", help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="OPWIRE_PORT", min=0, max=65535, help="0 takes any free port.")]
Device = Annotated[
    str, typer.Option(envvar="OPWIRE_DEVICE", help="auto, cpu, cuda, or a list such as cuda:0,cuda:1.")
]
Workers = Annotated[
    int | None, typer.Option(envvar="OPWIRE_WORKERS", min=1, help="Processes that share the stateless calls.")
]
Threads = Annotated[
    int | None, typer.Option(envvar="OPWIRE_THREADS", min=1, help="Torch threads in each worker.")
]
StopWithStdin = Annotated[
    bool,
    typer.Option(
        "--stop-with-stdin", envvar="OPWIRE_STOP_WITH_STDIN", help="Stop when standard input closes."
    ),
]


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    device: Device = "auto",
    workers: Workers = None,
    threads: Threads = None,
    stop_with_stdin: StopWithStdin = False,
) -> None:
    """Serve torch ops over HTTP."""
    from opwire_service.server import build_api, serve_api

    with serving.plain_errors():
        listener = serving.listen(host, port)
        if stop_with_stdin:
            serving.stop_when_stdin_closes()
        app = build_api(device=device, workers=workers, threads=threads)
        serve_api(
            app, listener, lambda: print(f"opwire is serving on {serving.url_of(listener)}", flush=True)
        )
