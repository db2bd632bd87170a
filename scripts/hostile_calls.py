"""Hostile calls for any op of the catalogue, drawn from its signature. `hunt_hazards.py` runs them.

A call is a dict from parameters to Python source, so that a finding can be pasted into a test.
"""

import math
import random
from typing import Any

import torch

from opwire.ops._op import Op
from opwire.ops._params import Accepts, Param
from opwire.wire.dtypes import DTYPES

Source = dict[str, str]

HUGE = [2**20, 2**20, 2**23, 2**31, 2**32 + 1, 2**40, 2**58, 2**62, 2**63 - 1]
EXTREME = [*HUGE, -2, -(2**31), -(2**40), -(2**63), -(2**63) + 1, 2**64 - 1, 63, 64, 65, 400, -400]
FLOATS = ["0.5", "0.0", "-1.0", "2.0", "1e-300", "1e308", "-1e308", "1e15", "1e-12", "nan", "inf", "-inf"]
FILLS = ["0", "0", "1", "1", "-1", "2", "'min'", "'max'", "'mixed'", "'mixed'", "nan"]


def make(dtype: str, shape: list[int], fill: Any, layout: str = "dense") -> torch.Tensor:
    """A tensor whose every byte is written. What would be large is an expanded view."""
    kind = getattr(torch, dtype)
    if 0 in shape:
        # A stepped one starts beyond the end of its storage.
        return torch.zeros([9, *shape], dtype=kind)[8 if layout == "stepped" else 0].detach()
    stored = [1 if size > 2**12 or layout == "expanded" else size for size in shape]
    if math.prod(stored) > 2**16:
        stored = [1] * len(shape)
    count = math.prod(stored)
    if kind is torch.bool:
        low, high = 0, 1
    else:
        info = torch.finfo(kind) if kind.is_floating_point or kind.is_complex else torch.iinfo(kind)
        low, high = info.min, info.max
    named = {"min": [low], "max": [high], "mixed": [0, 1, 2, -1, low, 1, high]}
    values = (fill or [0]) if type(fill) is list else named.get(fill, [fill])
    flat = torch.tensor(values, dtype=torch.float64 if float in map(type, values) else torch.int64).to(kind)
    flat = flat.repeat((2 * count + len(stored)) // len(values) + 1)
    if layout == "stepped":
        return flat[1 : 2 * count + 1 : 2].view(stored).expand(shape)
    if layout == "overlapping":
        return flat[: sum(stored) + 1].clone().as_strided(stored, [1] * len(stored)).expand(shape)
    if layout == "channels_last" and len(shape) > 2:
        return flat[:count].clone().view(stored[0], *stored[2:], stored[1]).movedim(-1, 1).expand(shape)
    if layout == "transposed":
        return flat[:count].clone().view(stored[::-1]).permute([*range(len(shape))][::-1]).expand(shape)
    return flat[:count].clone().view(stored).expand(shape).detach()


def evaluate(source: Source) -> dict[str, Any]:
    names: dict[str, Any] = {"make": make, "torch": torch, "nan": math.nan, "inf": math.inf}
    for name, text in source.items():
        names[name] = eval(text, names)  # only ever the source that `Caller` wrote
    return {name: names[name] for name in source}


class Caller:
    """Most of a call is sensible and agrees with itself, or torch would reject it at the door."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.dtype = rng.choice([*DTYPES, *["float32", "int64", "float64"] * 4])
        self.shape = self.any_shape()
        self.fills, self.extremes = FILLS, EXTREME
        if self.chance(0.2):  # integers at their limits
            self.dtype, self.shape = rng.choice(["int32", "int64"] * 2 + ["int8"]), [rng.choice([1, 70])]
            self.fills, self.extremes = ["'min'", "-1"], [-1, -1, -(2**31), -(2**63), 2**32 - 1, 2**64 - 1]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def any_shape(self) -> list[int]:
        rng = self.rng
        shape = [rng.choice([1, 2, 3, 3, 5, 40]) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))]
        style = rng.choice(["small"] * 4 + ["empty", "large", "hollow", "hollow", "deep"])
        if style == "deep":
            shape += [1] * (rng.choice([16, 26, 62, 63, 64]) - len(shape))
        if style in ("large", "hollow"):
            shape[-1:] = [rng.choice([2**12, 2**16, 2**20] if style == "large" else HUGE[:7])]
        if style in ("empty", "hollow"):
            shape.append(0)
        rng.shuffle(shape)
        return shape

    def related_shape(self) -> list[int]:
        shape, pick = list(self.shape), self.rng.random()
        if pick < 0.55 or not shape:
            return shape if pick < 0.9 else self.any_shape()
        if pick < 0.7:
            shape[self.rng.randrange(len(shape))] = self.rng.choice([0, 1, 1, 2, 2**12, 2**20, 2**40])
            return shape
        if pick < 0.8:
            return shape[:-2] + shape[:-3:-1]
        return self.rng.choice([[], [self.rng.choice(shape)], [*shape[:63], 1], self.any_shape()])

    def tensor(self, name: str) -> str:
        dtype, shape = self.dtype if self.chance(0.9) else self.rng.choice([*DTYPES]), self.related_shape()
        if name in ("index", "sorter", "indices") and self.chance(0.95):
            dtype = self.rng.choice(["int64", "int64", "int32"])
            shape = [self.rng.choice(shape)] if shape and self.chance(0.4) else shape
        if name in ("mask", "condition") and self.chance(0.9):
            dtype = "bool"
        layout = self.rng.choice(["dense"] * 4 + ["expanded", "stepped", "transposed", "overlapping"])
        if name == "out" and self.chance(0.4):
            shape = self.rng.choice([[0], [0], [], [1], [7]])
        return f"make({dtype!r}, {shape}, {self.rng.choice(self.fills)}, {layout!r})"

    def integer(self, name: str) -> int:
        if self.chance(0.1 if name.startswith("dim") else 0.4):
            return self.rng.choice(self.extremes)
        rank = max(len(self.shape), 1)
        if name.startswith("dim"):
            return self.rng.randrange(-rank, rank)
        return self.rng.choice([-1, 0, 1, 1, 2, 3, *self.shape])

    def integers(self, name: str) -> str:
        if self.chance(0.06):
            return f"[{self.rng.choice([0, 1, 1, 2])}] * {self.rng.choice([64, 65, 100_000])}"
        if name.startswith("dim"):
            dims = self.rng.sample(range(len(self.shape)), len(self.shape))
            return str(dims if self.chance(0.4) else [self.integer(name) for _ in dims[:2]])
        sizes = [self.integer(name) if self.chance(0.25) else size for size in self.related_shape()]
        return str([self.integer(name), *sizes] if self.chance(0.3) else sizes)

    def subscript(self) -> str:
        def bound() -> int | None:
            return None if self.chance(0.5) else min(self.integer("bound"), 2**63 - 1)

        def item() -> str:
            index = self.tensor("index")
            choices = [str(self.integer("item")), index, index, self.tensor("mask"), "slice(None)"]
            choices += [f"slice({bound()}, {bound()}, {bound()})"] * 2
            return self.rng.choice([*choices, self.rng.choice(["None", "...", "True", "False"])])

        if self.chance(0.05):
            return f"[{self.rng.choice(['None', 'True', '...', '0'])}] * {self.rng.choice([63, 65, 100_000])}"
        return f"[{', '.join(item() for _ in range(self.rng.randint(0, min(len(self.shape), 3) + 1)))}]"

    def value(self, param: Param, earlier: list[str]) -> str:
        rng, name = self.rng, param.name
        kinds = sorted(param.accepts - {Accepts.NONE}, key=lambda kind: kind.name)
        kind = Accepts.TENSOR if Accepts.TENSOR in kinds and self.chance(0.5) else rng.choice(kinds)
        if Accepts.INTS in kinds and (param.variadic or self.chance(0.7)):
            kind = Accepts.INTS
        match kind:
            case Accepts.TENSOR:
                return rng.choice(earlier) if earlier and self.chance(0.08) else self.tensor(name)
            case Accepts.TENSORS if name == "out":
                return f"[{self.tensor(name)}, {self.tensor('indices' if self.chance(0.6) else name)}]"
            case Accepts.TENSORS:
                return f"[{', '.join(self.tensor(name) for _ in range(rng.choice([0, 1, 2, 2, 3])))}]"
            case Accepts.INT:
                return str(self.integer(name))
            case Accepts.INTS:
                return self.integers(name)
            case Accepts.FLOAT:
                return rng.choice(FLOATS)
            case Accepts.FLOATS:
                return f"[{', '.join(rng.choices(FLOATS, k=rng.randrange(4)))}]"
            case Accepts.COMPLEX:
                return f"complex({rng.choice(FLOATS)}, {rng.choice(FLOATS)})"
            case Accepts.STRING:
                return repr(rng.choice(param.choices or ("", "x")))
            case Accepts.DTYPE:
                return f"torch.{self.dtype if self.chance(0.5) else rng.choice([*DTYPES])}"
            case Accepts.INDEX:
                return self.subscript()
            case _:
                return rng.choice(["True", "False"])

    def call(self, op: Op) -> Source:
        source: Source = {}
        for name, param in op.params.items():
            if param.accepts.isdisjoint({Accepts.DEVICE, Accepts.GENERATOR}) and (
                param.required or self.chance(0.7 if name in ("dim", "rounding_mode") else 0.3)
            ):
                tensors = [name for name, text in source.items() if text.startswith("make")]
                lone = op.writes and name == "input"
                source[name] = self.tensor(name) if lone else self.value(param, tensors)
        return source
