"""Maxima over windows."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from opwire_diffcheck.checks.kit.check import Call, Check, check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import FLOATS, INT64, REAL, Array, is_inexact, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected, Property
from opwire_diffcheck.checks.kit.ordering import same
from opwire_diffcheck.checks.kit.windows import CHANNELS, PerAxis, Windows, adaptive, slides, sliding
from opwire_diffcheck.checks.pooling import LEADS, adaptive_pool, image, invalid_pools, pool


def maxima(rank: int, is_adaptive: bool, draw: Draw) -> Iterator[Call]:
    some = partial(adaptive_pool, draw, rank) if is_adaptive else partial(pool, draw, rank, dilated=True)
    calls = [Call(draw.ordinary(1, 1, *[5] * rank), 2), *(some(draw.ordinary, lead) for lead in LEADS)]
    if not is_adaptive:
        calls.append(Call(draw.ordinary(1, 1, *[5] * rank), 2, ceil_mode=True))
    calls += [some(draw.tied, (1, 2)), some(partial(draw.special, share=0.3), draw.pick(LEADS[:-1]))]
    # In one dimension, torch takes integers only along with their indices.
    needs_indices = rank == 1 and not is_inexact(draw.dtype)
    return (call.given(return_indices=needs_indices or draw.flag()) for call in calls)


def lowest(rank: int, draw: Draw) -> Iterator[Call]:
    """Windows in which nothing beats the value that a search starts from, and NaN beside it."""
    least = -np.inf if is_inexact(draw.dtype) else np.iinfo(draw.dtype).min

    def values(*shape: int) -> Array:
        made = np.full(shape, least, draw.dtype)
        made[draw.rng.random(shape) < 0.3 / 2**rank] = np.nan if is_inexact(draw.dtype) else 0
        return made

    for lead in (2,), (1, CHANNELS):
        yield Call(image(draw, values, lead, (4,) * rank), 2, return_indices=True)


def regular(
    rank: int,
    input: Array,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Windows:
    return sliding(
        input.shape[-rank:], slides(rank, kernel_size, stride or kernel_size, padding, dilation), ceil_mode
    )


def evenly(rank: int, input: Array, output_size: PerAxis) -> Windows:
    return adaptive(input.shape[-rank:], output_size)


def winners(input: Array, windows: Windows) -> tuple[Array, Array]:
    """Each window's maximum, with NaN above all, and which of its taps hold that."""
    taps = windows.gather(widen(input), -np.inf if is_inexact(input.dtype) else np.iinfo(input.dtype).min)
    largest = taps.max(-1)
    return largest, same(taps, largest[..., None]) & windows.inside


def _largest(input: Array, windows: Windows, return_indices: bool) -> Answer:
    largest, wins = winners(input, windows)
    values = Expected(windows.unflat(largest), input.dtype)
    # In channels-last layout torch keeps an index in as many bits as a value has, and says so if it cannot.
    values = values.or_refused(math.prod(windows.space) >= 2 ** (8 * input.itemsize - 1))
    if is_inexact(input.dtype):
        negative = np.signbit(windows.gather(widen(input)))
        values = values.either_zero(windows.unflat((wins & negative).any(-1) & (wins & ~negative).any(-1)))
    if not return_indices:
        return values

    def points_at_a_maximum(indices: Array) -> Array:
        """A window that lies wholly in the padding has none."""
        found = (wins & (windows.sources == windows.flat(indices)[..., None])).any(-1)
        return windows.unflat(found | ~windows.inside.any(-1))

    return values, Property(INT64, values.shape, {"indices": points_at_a_maximum})


def _max_pool(rank: int) -> Check:
    def reference(
        input: Array,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Answer:
        windows = regular(rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        return _largest(input, windows, return_indices)

    inputs = partial(maxima, rank, False), partial(lowest, rank)
    return check(*inputs, dtypes=REAL, op=f"nn.functional.max_pool{rank}d")(reference)


def _adaptive_max_pool(rank: int) -> Check:
    def reference(input: Array, output_size: PerAxis, return_indices: bool = False) -> Answer:
        return _largest(input, evenly(rank, input, output_size), return_indices)

    inputs = partial(maxima, rank, True), partial(lowest, rank)
    return check(*inputs, dtypes=FLOATS, op=f"nn.functional.adaptive_max_pool{rank}d")(reference)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d = map(_adaptive_max_pool, (1, 2))

INVALID = invalid_pools("max")
