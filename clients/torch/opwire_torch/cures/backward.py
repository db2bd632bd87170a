"""Runs a backward pass on its caller's thread, where Ctrl-C reaches it and a queued op has a line."""

from typing import Any

import torch

from opwire_torch import connection, pending_errors
from opwire_torch.cures.wrapping import Function


def run(engine: Function, /, *args: Any, **options: Any) -> Any:
    if connection.is_open():
        # At each pass, since a notebook puts Python's handler back for each cell.
        pending_errors.shield_from_ctrl_c()
    # For any graph: one whose root is on the CPU may still pass through the device.
    with torch.autograd.set_multithreading_enabled(False):
        try:
            return engine(*args, **options)
        except SystemError as error:
            # So the engine reports a hook's exception that the device's guard has set aside.
            unexplained = error
    pending_errors.raise_if_any()
    raise unexplained
