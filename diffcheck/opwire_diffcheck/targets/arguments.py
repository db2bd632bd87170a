"""Finds the tensors among a call's arguments, and matches gradients to them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np


def leaves(value: Any) -> Iterator[Any]:
    """What lies inside lists, tuples and mappings, in order."""
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    else:
        yield value


def is_in_place(op: str) -> bool:
    return op.endswith("_") and not op.endswith("__")


def gradients_in(answer: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """One gradient for each float tensor, from an answer that may also have None for the other arguments.

    None for a float tensor is a gradient of zero. An answer of any other form comes back as it is, to be
    judged for its number of outputs.
    """
    arguments, entries = [*args, *kwargs.values()], list(leaves(answer))
    tensors = [it for it in leaves(arguments) if is_float_tensor(it)]
    given = [entry for entry in entries if entry is not None]
    if len(given) == len(tensors):
        return given
    for places in tensors, arguments, args, list(leaves(arguments)):
        if len(places) == len(entries) and sum(map(is_float_tensor, places)) == len(tensors):
            pairs = [pair for pair in zip(places, entries, strict=True) if is_float_tensor(pair[0])]
            return [np.zeros_like(tensor) if entry is None else entry for tensor, entry in pairs]
    return given


def is_float_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name.startswith(("float", "bfloat", "complex"))
