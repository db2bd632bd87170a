"""Gradients of distances between two sets of points."""

import math
from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import point_sets
from opwire_diffcheck.checks.gradients.norms import slopes
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import (
    Array,
    format_of,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast
from opwire_diffcheck.checks.kit.matrices import FACTORABLE, general, stored
from opwire_diffcheck.checks.kit.steps import step_roundoff
from opwire_diffcheck.checks.norms import p_norm


def sets_apart(draw: Draw) -> Iterator[Call]:
    """The two sets keep a distance, since a matrix product cannot give a short one's direction."""
    near, far = (
        stored(draw, general(draw, *shape) + shift) for shape, shift in [((2, 1, 3, 4), 0), ((2, 4), 2)]
    )
    yield Call(near, far, compute_mode=point_sets.ALWAYS_BY_PRODUCT)
    if draw.dtype in FACTORABLE:
        yield Call(draw.ordinary(26, 4), stored(draw, draw.ordinary(2, 4) + 32.0))
        for p in (2, 1, 0, math.inf, 3, 1.5, 0.5):
            yield Call(draw.laid_out(draw.ordinary(2, 1, 3, 19)), draw.ordinary(2, 4, 19), p=p)
        yield Call(*[draw.tied(3, 2) for _ in range(2)], p=draw.pick([2, 1, 3]))


@gradient(point_sets.cdist, sets_apart)
def cdist(g: Array, x1: Array, x2: Array, p: float = 2, compute_mode: str | None = None) -> Answer:
    differences, weights = point_sets.gaps(x1, x2), widen(g)[..., None]
    slope, error = slopes(differences, p, (-1,), x1.dtype)
    error = error + 2 * abs(p - 1 if math.isfinite(p) else 0) * step_roundoff(x1.dtype) * np.abs(slope)
    if math.isinf(p):  # differences may tie once they are rounded
        rivals = np.abs(differences) >= p_norm(differences, p, (-1,)) * (1 - 2 * format_of(x1.dtype).eps)
        error = error + rivals * (rivals.sum(-1, keepdims=True) > 1)
    lost = point_sets.squares_error(x1, x2, p, compute_mode)[..., None]
    if lost.any():  # each point is divided by the distance before the two are subtracted
        distance, sizes = p_norm(differences, 2, (-1,)), point_sets.gaps(np.abs(x1), -np.abs(x2))
        steps = 4 * step_roundoff(x1.dtype) + gamma(g.size, x1.dtype)
        error = error + (lost / distance**2 * np.abs(differences) + steps * sizes) / distance
    terms, errors = weights * slope, np.abs(weights) * error
    return (
        unbroadcast(np.moveaxis(terms, -2, 0), np.moveaxis(errors, -2, 0), x1),
        unbroadcast(np.moveaxis(-terms, -3, 0), np.moveaxis(errors, -3, 0), x2),
    )
