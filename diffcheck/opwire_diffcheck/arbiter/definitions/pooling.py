"""Averages, one window at a time."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.definitions.convolution import MOST_TERMS, for_each_axis
from opwire_diffcheck.arbiter.numbers import Definition

# Along one axis: a window's elements, and how many it counts as.
Stretch = tuple[slice, int]


def averaged(input: Any, axes: Sequence[Sequence[Stretch]], divisor: int | None = None) -> Any:
    if input.size > MOST_TERMS:
        raise ArithmeticError("too many terms to be worth their time")
    result = np.empty((*input.shape[: -len(axes)], *map(len, axes)), object)
    for place in np.ndindex(result.shape):
        slices, counts = zip(*(it[at] for it, at in zip(axes, place[-len(axes) :], strict=True)), strict=True)
        total, count = input[*place[: -len(axes)], *slices].sum(), divisor or math.prod(counts)
        if isinstance(total, int) and not -(2**63) <= total < 2**63:
            raise ArithmeticError("the sum wraps")
        result[place] = int(Fraction(total, count)) if isinstance(total, int) else total / count
    return result


def _avg_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    def stretches(n: int, *numbers: Any) -> list[Stretch]:
        taps, step, margin = map(int, numbers)
        overhang = step - 1 if ceil_mode else 0
        found = []
        for start in range(-margin, min(n, n + margin + overhang - taps + 1), step):
            inside = slice(max(start, 0), min(start + taps, n))
            found.append(
                (inside, min(taps, n + margin - start) if count_include_pad else inside.stop - inside.start)
            )
        return found

    options = for_each_axis(rank, kernel_size, stride or kernel_size, padding)
    return averaged(input, list(map(stretches, input.shape[-rank:], *options)), divisor_override)


def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Any:
    def stretches(n: int, count: Any) -> list[Stretch]:
        edges = [Fraction(n * i, int(count)) for i in range(count + 1)]
        ends = zip(map(math.floor, edges), map(math.ceil, edges[1:]), strict=False)
        return [(slice(start, end), end - start) for start, end in ends]

    return averaged(input, list(map(stretches, input.shape[-rank:], *for_each_axis(rank, output_size))))


WHOLE: dict[str, Definition] = {
    **{f"nn.functional.avg_pool{rank}d": partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"nn.functional.adaptive_avg_pool{rank}d": partial(adaptive_avg_pool, rank) for rank in (1, 2)},
}
