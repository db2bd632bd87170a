"""What `opwire check` holds the kernel against. It shares no code with the kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opwire_diffcheck.checks import Call, Draw, Expected, check, dtypes, exact, unary


def with_a_threshold(draw: Draw) -> Iterator[Call]:
    """`unary` brings the special values, the awkward lengths and the layouts that are not contiguous."""
    for call in unary(draw):
        yield call.given(threshold=draw.pick([0.0, 0.5, 2.0]))


@check(with_a_threshold, dtypes=dtypes.FLOATS)
def soft_threshold(input: NDArray[Any], threshold: float = 0.5) -> tuple[Expected, Expected]:
    values = exact(lambda x: x - np.clip(x, -threshold, threshold), input)
    kept = exact(lambda x: (np.abs(x) > threshold) | np.isnan(x), input)
    return values.either_zero(), kept
