"""A session on a WebSocket that the API has handed over: batches in, a reply only where the client waits."""

import contextlib
import itertools
import socket
import warnings
from typing import Any

import msgspec
import torch
from websockets.frames import CloseCode
from websockets.protocol import Protocol, Side

from opwire.ops._catalogue import catalogue, stream_ops
from opwire.wire import messages, values
from opwire.wire.arrays import Array
from opwire.wire.dtypes import as_dtype
from opwire.wire.errors import WireError, did_you_mean, portable_name
from opwire.wire.messages import Failure, Outcome
from opwire.wire.websocket import WebSocket
from opwire_service.control import ServeStream
from opwire_service.worker import inspection, optimizers, tensors
from opwire_service.worker.guards import tensors_in
from opwire_service.worker.outcomes import agree, outcome_of, outputs_of
from opwire_service.worker.runner import NeverMadeError, Runner

# Beyond this many, unreported failures and warnings add nothing that the first ones did not say.
_MAX_UNREPORTED = 100
_batches = values.decoder(messages.Batch)


def serve_stream(sock: socket.socket, runner: Runner, request: ServeStream) -> None:
    sock.setblocking(True)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    stream = WebSocket(sock, Protocol(Side.SERVER, max_size=messages.MAX_MESSAGE_BYTES))
    hello = messages.Hello(
        messages.PROTOCOL, request.session, runner.config.device, request.info, list(catalogue())
    )
    with contextlib.suppress(OSError):
        stream.send(values.encode(hello))
        try:
            _StreamSession(stream, runner).serve()
        except (msgspec.DecodeError, WireError) as error:
            stream.close(CloseCode.INVALID_DATA, f"bad message: {error}")


class _Arrays(list[Array]):
    """An answer whose bytes may have to follow it in pieces."""


class _StreamSession:
    def __init__(self, stream: WebSocket, runner: Runner) -> None:
        self._stream = stream
        self._runner = runner
        self._kinds: dict[int, Outcome] = {}
        self._serials = itertools.count()
        self._failures: dict[tuple[int, int], Failure] = {}
        self._warnings: dict[str, None] = {}

    def serve(self) -> None:
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = self._keep_warning
        for number in itertools.count():
            batch = _batches.decode(self._stream.receive())
            if batch.number != number:
                raise WireError(f"batch {batch.number} came where {number} was due")
            last = batch.commands.pop() if batch.waits and batch.commands else None
            for command in batch.commands:
                _, failure = self._attempt(command)
                if failure is not None:
                    self._defer(command, failure)
            if batch.waits:
                self._reply(number, *self._attempt(last or messages.Synchronize()))

    def _keep_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if len(self._warnings) < _MAX_UNREPORTED:
            self._warnings[str(message).partition(" (Triggered internally")[0]] = None

    def _attempt(self, command: messages.AnyCommand) -> tuple[Any, Failure | None]:
        try:
            return self._run(command), None
        except NeverMadeError as error:
            return None, error.failure
        except (ConnectionError, WireError):
            raise
        except Exception as error:
            return None, Failure(next(self._serials), portable_name(error), str(error))

    def _defer(self, command: messages.AnyCommand, failure: Failure) -> None:
        """Nobody waits on this command: keep its failure for the next reply, and for its results' readers."""
        site, thread = (command.site, command.thread) if isinstance(command, messages.Traced) else (0, 0)
        if failure.op is None:
            name = command.op if isinstance(command, messages.Call) else type(command).__name__.lower()
            failure = msgspec.structs.replace(failure, op=name, site=site)
        failure = msgspec.structs.replace(failure, thread=thread)
        if len(self._failures) < _MAX_UNREPORTED:
            self._failures.setdefault((failure.serial, thread), failure)
        if isinstance(command, messages.Upload):
            self._runner.held[command.result] = failure
        elif isinstance(command, messages.Call) and (predicted := self._prediction(command)):
            for key, output in enumerate(predicted.outputs, command.result):
                if output is not None and output.same_as is None:
                    self._runner.held[key] = failure

    def _reply(self, number: int, value: Any, failure: Failure | None) -> None:
        bulk = []
        if type(value) is _Arrays:
            # Small buffers share the reply, as long as it stays small.
            inline = sum(len(array.buffer) for array in value) <= messages.PIECE_BYTES
            bulk = [] if inline else [array.buffer for array in value]
            value = [
                messages.Payload(a.dtype.name, a.shape, len(a.buffer), bytes(a.buffer) if inline else None)
                for a in value
            ]
        reply = messages.Reply(number, value, failure, list(self._failures.values()), list(self._warnings))
        self._failures.clear()
        self._warnings.clear()
        self._stream.send(values.encode(reply))
        for buffer in bulk:
            self._stream.send_pieces(buffer)

    def _run(self, command: messages.AnyCommand) -> Any:
        runner = self._runner
        match command:
            case messages.Call():
                return self._call(command)
            case messages.Free():
                for key in command.handles:
                    runner.held.pop(key, None)
            case messages.Read():
                return _Arrays(tensors.to_array(runner.lookup(key)) for key in command.tensors)
            case messages.Upload():
                self._upload(command)
            case messages.Step():
                optimizers.step(runner, command)
            case messages.AddParamGroup():
                return optimizers.add_param_group(runner, command)
            case messages.Seed():
                self._seed(command)
            case messages.Inspect():
                return inspection.inspect(runner.lookup(command.tensor), command)
            case messages.Describe():
                found = map(runner.held.get, command.tensors)
                return [tensors.meta_of(t) if isinstance(t, torch.Tensor) else None for t in found]
            case messages.SetDefaultDtype():
                torch.set_default_dtype(tensors.TORCH_DTYPES[as_dtype(command.dtype)])
            case messages.Synchronize():
                if runner.device.type == "cuda":
                    torch.cuda.synchronize(runner.device)
            case messages.MeasureMemory():
                return inspection.measure_memory(runner.held.values())
        return None

    def _call(self, call: messages.Call) -> Outcome:
        op = stream_ops().get(call.op)
        if op is None:
            raise NotImplementedError(
                f"this server has no op {call.op!r}{did_you_mean(call.op, catalogue())}"
            )
        args, watched = self._runner.resolve_all(call.args), self._runner.resolve(call.watch)
        with torch.set_grad_enabled(call.grad_enabled):
            result = self._runner.run(op, args)
        if call.unwanted:
            result = tuple(None if place in call.unwanted else tensor for place, tensor in enumerate(result))
        outcome = outcome_of(result, list(tensors_in(list(args.values()))), watched)
        if call.kind is not None and not call.predicted:
            self._kinds[call.kind % messages.MAX_KINDS] = outcome
        elif (predicted := self._prediction(call)) and not agree(predicted, outcome):
            raise RuntimeError(
                "the result's shape, dtype or flags differ from those of an earlier call like it: "
                f"{predicted} then, {outcome} now"
            )
        for offset, (tensor, output) in enumerate(zip(outputs_of(result), outcome.outputs, strict=True)):
            if output is not None and output.same_as is None:
                self._runner.held[call.result + offset] = tensor
        return outcome

    def _prediction(self, call: messages.Call) -> Outcome | None:
        if call.kind is None or not call.predicted:
            return None
        outcome = self._kinds.get(call.kind % messages.MAX_KINDS)
        if outcome is None:
            raise WireError(f"kind {call.kind} was never learnt")
        return outcome.without(call.unwanted) if call.unwanted else outcome

    def _upload(self, upload: messages.Upload) -> None:
        meta, memory = upload.meta, None
        try:
            buffer, memory = tensors.allocate(upload.size)
        finally:
            if upload.data is None:
                self._stream.receive_pieces(upload.size, memory)
        if upload.data is not None:
            memory[:] = upload.data
        array = Array(as_dtype(meta.dtype), meta.shape, memory, meta.strides)
        self._runner.held[upload.result] = tensors.lay_out(
            buffer, array.dtype, array.shape, array.strides, 0, self._runner.place(meta.device)
        )

    def _seed(self, command: messages.Seed) -> None:
        if command.generator is None:
            torch.manual_seed(command.seed)
            return
        if command.generator not in self._runner.held:
            self._runner.held[command.generator] = torch.Generator(self._runner.place(command.device))
        self._runner.lookup(command.generator).manual_seed(command.seed)
