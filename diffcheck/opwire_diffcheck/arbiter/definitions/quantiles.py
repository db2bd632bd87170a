"""Quantiles. The arbiter sees no NaN, so the two ops are one."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp


def _of_lane(lane: Any, share: Any, interpolation: str) -> Any:
    rank, ordered = mp.mpf(share) * (len(lane) - 1), sorted(lane)
    if 0 < abs(2 * rank - mp.nint(2 * rank)) < 1e-9:
        raise ArithmeticError("the rank may round to either side of an element")
    below, above = ordered[int(mp.floor(rank))], ordered[int(mp.ceil(rank))]
    return {
        "linear": below + (above - below) * mp.frac(rank),
        "lower": below,
        "higher": above,
        "nearest": ordered[int(mp.nint(rank))],
        "midpoint": (below + above) / 2,
    }[interpolation]


def _quantile(
    input: Any, q: Any, dim: int | None = None, keepdim: bool = False, interpolation: str = "linear"
) -> Any:
    if input.size > 400:
        raise ArithmeticError("too many to be worth sorting")
    lanes = (
        input.reshape(1, -1)
        if dim is None or not input.ndim
        else np.moveaxis(input, dim, -1).reshape(-1, input.shape[dim])
    )
    found = [_of_lane(lane, share, interpolation) for share in np.ravel(q).tolist() for lane in lanes]
    return np.array(found, object).reshape(
        np.shape(q) + np.zeros(input.shape).sum(dim, keepdims=keepdim).shape
    )


WHOLE: dict[str, Definition] = {"quantile": _quantile, "nanquantile": _quantile}
