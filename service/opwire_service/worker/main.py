"""A worker's life: set torch up, answer the API, and end when the API does."""

import contextlib
import multiprocessing
import os
import signal
import socket
import threading
import warnings

import torch

import opwire._cli  # noqa: F401  # each fork imports the command's script again; preloaded, that is free
from opwire.wire import values
from opwire_service.control import LENGTH, AnyRequest, Response, ServeStream, WorkerConfig
from opwire_service.worker import environment
from opwire_service.worker.requests import Requests
from opwire_service.worker.runner import Runner
from opwire_service.worker.stream import serve_stream

_requests = values.decoder(AnyRequest)


def main(control: socket.socket, config: WorkerConfig) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    environment.configure(config)
    torch.seed()  # forks start with one and the same generator state
    runner = Runner(config)
    requests = Requests(runner, config)
    with contextlib.suppress(ConnectionError):
        while True:
            request = _requests.decode(_receive(control, *LENGTH.unpack(_receive(control, LENGTH.size))))
            if isinstance(request, ServeStream):
                break
            _send(control, requests.answer(request))
        _send(control, Response())
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if descriptors:
            serve_stream(socket.socket(fileno=descriptors[0]), runner, request)


def _end_with_parent() -> None:
    """A busy worker would otherwise outlive a killed server."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _receive(control: socket.socket, size: int) -> memoryview:
    message = remaining = memoryview(bytearray(size))
    while remaining:
        count = control.recv_into(remaining)
        if count == 0:
            raise ConnectionError
        remaining = remaining[count:]
    return message


def _send(control: socket.socket, response: Response) -> None:
    message = values.encode(response)
    control.sendall(LENGTH.pack(len(message)) + message)
