"""Copies CPU tensors to the server."""

import ctypes

import torch

from opwire.wire import messages
from opwire.wire.messages import Meta
from opwire_torch.connection import Connection
from opwire_torch.storages import Allocation, layout_of, new_tensor, span_of


def upload(tensor: torch.Tensor, server: Connection, *, to_host: bool = False) -> torch.Tensor:
    """With its strides, unless they leave gaps or overlap. `to_host` keeps it off the server's GPU."""
    dense = tensor.detach().resolve_conj().resolve_neg()
    if not dense.is_contiguous():
        laid_out = torch.empty_like(dense, device="meta")
        dense = dense if laid_out.stride() == dense.stride() else dense.clone()
    layout = layout_of(dense)
    count = span_of(layout.shape, layout.strides)
    # Not through `numpy()`, after which the user's storage could never grow.
    data = memoryview((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())).cast("B")
    executor = server.executor
    meta = Meta(layout.dtype, (count,), (1,), "cpu" if to_host else executor.hello.device)
    allocation = Allocation(server, executor.new_handle(), len(data))
    inline = bytes(data) if len(data) <= messages.PIECE_BYTES else None
    with executor.lock:
        command = messages.Upload(*executor.queue.trace(), allocation.handle, meta, len(data), inline)
        if inline is None:
            executor.queue.put_bulk(command, data)
        else:
            executor.queue.put(command)
    return new_tensor(allocation, layout)
