"""Hostile calls of an ATen overload: a sound one with an argument or two changed. `hunt_aten.py` runs them.

Beside the arguments of `hostile_calls.make`, a tensor may have `bits`, and `over`: the parameter whose
storage it shares. With `odd`, its bools are bytes other than 0 and 1. `idle` is the stride of its dimensions
of size 1.
"""

import copy
import math
import random
from collections.abc import Iterator
from typing import Any

from hostile_calls import HUGE
from sound_aten_calls import Call

from opwire.wire.dtypes import DTYPES

_EXTREME = [*HUGE, -2, -(2**31), -(2**40), -(2**63), -(2**63) + 1, 64, 400, -400]
_FLOATS = [0.5, 0.0, -1.0, 2.0, 1e-300, 1e308, -1e308, 1e15, 1e-12, math.nan, math.inf, -math.inf]
_FILLS = [0, 1, -1, 2, 7, 1000, 1 << 20, -(1 << 20), "min", "max", "mixed", math.nan, math.inf]
_LAYOUTS = ["expanded", "expanded", "stepped", "transposed", "overlapping", "channels_last"]
_DTYPES = [*DTYPES, "float64", "int64", "int32", "float16", "bool"]
_WORDS = ["", "x", "trunc", "floor", "sum", "add", "multiply", "mean", "amax", "r", "complete", "U", "gelsd"]


def tensors_of(value: Any) -> Iterator[Call]:
    if type(value) is dict:
        yield value
    elif type(value) is list:
        for item in value:
            yield from tensors_of(item)


class Mutator:
    def __init__(self, schema: Any, sound: list[Call], rng: random.Random) -> None:
        """`sound` may be calls of a related overload, or none: what they lack is made up."""
        self.rng = rng
        self.kinds = {it.name: it.real_type for it in schema.arguments}
        for name in "layout", "device", "pin_memory", "non_blocking", "generator":
            self.kinds.pop(name, None)
        given = copy.deepcopy(rng.choice(sound)) if sound else {}
        self.model = next(tensors_of(list(given.values())), None) or self._tensor([3, 4])
        self.call = {it.name: it.default_value for it in schema.arguments if it.has_default_value()} | given
        self.call = {
            name: self.call[name] if name in self.call and _fits(self.call[name], kind) else self._any(kind)
            for name, kind in self.kinds.items()
        }

    def mutated(self, changes: int) -> Call:
        for _ in range(changes):
            if self.rng.random() < 0.25:
                self._change_all()
            else:
                names = [*self.kinds, *(name for name, kind in self.kinds.items() if str(kind) != "bool")]
                name = self.rng.choice(names)
                self.call[name] = self._changed(self.call[name], self.kinds[name])
        return self.call

    def _tensor(self, shape: list[int]) -> Call:
        return {"dtype": self.rng.choice(["float32", "int64"]), "shape": shape, "fill": 1, "layout": "dense"}

    def _any(self, kind: Any) -> Any:
        rng = self.rng
        if kind.kind() == "OptionalType":
            return None if rng.random() < 0.5 else self._any(kind.getElementType())
        if kind.kind() == "ListType":
            return [self._any(kind.getElementType()) for _ in range(2)]
        choices: dict[str, list[Any]] = {
            "Tensor": [dict(self.model)],
            "bool": [False, True],
            "float": _FLOATS,
            "number": [*_FLOATS, *_EXTREME, *[-1, 0, 1, 2, True] * 4],
            "str": _WORDS,
            "ScalarType": _DTYPES,
            "MemoryFormat": ["contiguous_format", "channels_last", "channels_last_3d"],
        }
        return rng.choice(choices.get(str(kind), [0, 1, 1, 2, 3]))

    def _change_all(self) -> None:
        """The call still agrees with itself, or torch would reject it at the door."""
        rng, tensors = self.rng, list(tensors_of(list(self.call.values())))
        if not tensors:
            return
        key, model = rng.choice(["shape", "shape", "dtype", "layout"]), rng.choice(tensors)
        if key != "shape" or not model["shape"]:
            key = "layout" if key == "layout" else "dtype"
            old, new = model[key], rng.choice(_LAYOUTS if key == "layout" else _DTYPES)
            for tensor in tensors:
                tensor[key] = new if tensor[key] == old else tensor[key]
            return
        old, new = rng.choice(model["shape"]), rng.choice([0, 0, 0, 1, 1, 70, 2**12, 2**20, 2**40])
        lists = [it for it in self.call.values() if type(it) is list and rng.random() < 0.5]
        for sizes in [tensor["shape"] for tensor in tensors] + lists:
            sizes[:] = [new if type(size) is int and size == old else size for size in sizes]

    def _changed(self, value: Any, kind: Any) -> Any:
        rng = self.rng
        if kind.kind() == "OptionalType":
            present = kind.getElementType()
            if value is None:
                return self._changed(self._any(present), present)
            return None if rng.random() < 0.2 else self._changed(value, present)
        if type(value) is list:
            if not value or rng.random() < 0.35:
                longer = [*value, self._any(kind.getElementType())]
                return copy.deepcopy(rng.choice([[], value[1:], value[::-1], value * 2, longer]))
            place = rng.randrange(len(value))
            return [*value[:place], self._changed(value[place], kind.getElementType()), *value[place + 1 :]]
        if type(value) is dict:
            return value | self._tensor_change(value)
        if str(kind) in ("int", "SymInt"):
            near = [0, 1, -1, value + 1, value - 1, 2 * value + 3, 70]
            return rng.choice(_EXTREME if rng.random() < 0.35 else near)
        return not value if str(kind) == "bool" else self._any(kind)

    def _tensor_change(self, tensor: Call) -> Call:
        rng, shape, fill = self.rng, list(tensor["shape"]), tensor["fill"]
        match rng.choice(["size"] * 4 + ["rank", "rank", "dtype", "dtype", "fill", "fill", "layout", "more"]):
            case "size" if shape:
                place = rng.randrange(len(shape))
                size = shape[place]
                shape[place] = rng.choice([0, 0, 1, abs(size - 1), size + 1, size + 1, 70, 2**12, 2**20])
                return {"shape": shape}
            case "size" | "rank":
                ranks = [[], [0], shape[1:], shape[:-1], [2, *shape], [*shape, 2], [0, *shape], shape[::-1]]
                return {"shape": rng.choice([*ranks, [1] * (rng.choice([26, 64]) - len(shape)) + shape])}
            case "dtype":
                return {"dtype": rng.choice(_DTYPES)}
            case "fill":
                other = rng.choice(_FILLS)
                is_last = type(fill) is list and type(other) is not str and rng.random() < 0.5
                return {"fill": [*fill[:-1], other] if is_last else other}
            case "layout":
                return {"layout": rng.choice(_LAYOUTS)}
        if 1 in shape and rng.random() < 0.6:
            return {"idle": rng.choice([0, 2**31 + 1, 2**62])}
        if tensor["dtype"] == "bool":
            return {"odd": True}
        return rng.choice([{"bits": rng.randint(1, 3)}, {"over": rng.choice([*self.kinds])}])


def _fits(value: Any, kind: Any) -> bool:
    if kind.kind() == "OptionalType":
        return value is None or _fits(value, kind.getElementType())
    if kind.kind() == "ListType":
        return type(value) is list and all(_fits(item, kind.getElementType()) for item in value)
    types = {"Tensor": (dict,), "ScalarType": (str,), "MemoryFormat": (str,), "str": (str,)}
    return type(value) in types.get(str(kind), (bool, int, float))
