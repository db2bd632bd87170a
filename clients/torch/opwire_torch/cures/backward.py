"""Runs a backward pass on its caller's thread, where Ctrl-C reaches it and a queued op has a line."""

from typing import Any

import torch

from opwire_torch import pending_errors
from opwire_torch.cures.wrapping import Function


def run(engine: Function, /, *args: Any, **options: Any) -> Any:
    # For any graph: one whose root is on the CPU may still pass through the device.
    with torch.autograd.set_multithreading_enabled(False):
        try:
            return engine(*args, **options)
        except SystemError as error:
            # So the engine reports a hook's exception that the device's guard has set aside.
            unexplained = error
    pending_errors.raise_if_any()
    raise unexplained
