"""Kernels."""

from opwire_torch import torch_private


def register(library: torch_private.Library) -> None:
    pass
