"""What the API process and a worker say to each other, over a socket pair of their own."""

import pkgutil
import socket
import struct
from typing import Any, Literal

from msgspec import Struct

WORKER_MODULE = "opwire_service.worker.main"
# Before a response: its length.
LENGTH = struct.Struct("<Q")
# Before a request: its length, and the `time.monotonic()` after which it must not be begun.
HEADER = struct.Struct("<Qd")


class WorkerLimits(Struct, frozen=True):
    """Those of `settings.Limits` that a worker holds itself."""

    max_rank: int
    max_elements: int
    max_response_elements: int
    max_batch_ops: int
    max_session_bytes: int
    gpu_memory_share: float


class WorkerConfig(Struct, frozen=True):
    device: str
    devices: tuple[str, ...]
    threads: int | None
    tf32: bool
    limits: WorkerLimits
    reuse_buffers: Literal["large", "always", "never"] = "large"


def enter_worker(control: socket.socket, config: WorkerConfig, pulse_memory: Any) -> None:
    """A new process starts here. The worker is found by name, so that the API never imports torch."""
    pkgutil.resolve_name(f"{WORKER_MODULE}:main")(control, config, pulse_memory)


class Request(Struct, tag=True):
    pass


class Survey(Request):
    """Find the devices that a `--device` value stands for, and describe the build."""

    device: str


class RunOp(Request):
    op: str
    args: dict[str, Any]


class RunJson(Request):
    """A call whose body is still JSON text. The answer is None if the API has to read it after all."""

    op: str
    # Bytes, or an Array of them, which is sent without a copy.
    body: Any
    max_nesting: int
    max_parsed_bytes: int
    # A small result may then come as the bytes of the whole response.
    wants_json: bool


class RunVjp(Request):
    op: str
    args: dict[str, Any]
    wrt: list[str] | None
    cotangent: Any
    cotangents: list[Any] | None


class Put(Request):
    name: str
    array: Any


class Get(Request):
    name: str


class Delete(Request):
    name: str


class ListTensors(Request):
    pass


class BatchStep(Struct):
    op: str
    args: dict[str, Any]
    result: str | list[str] | None


class RunBatch(Request):
    steps: list[BatchStep]
    read: list[str]
    free: list[str]


class ServeStream(Request):
    """The last request. From then on the channel only passes the client's sockets."""

    session: str
    info: dict[str, Any]
    # Of its token's uploads. None where the cache is off.
    cache_folder: str | None


AnyRequest = Survey | RunOp | RunJson | RunVjp | Put | Get | Delete | ListTensors | RunBatch | ServeStream


class Response(Struct, array_like=True):
    value: Any = None
    error: str | None = None
    message: str = ""
    # Where a batch stopped.
    step: int | None = None
    # The request came up after its time, and was not run.
    too_late: bool = False
