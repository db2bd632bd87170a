"""Gradients of variances and distances."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from opwire_diffcheck.checks import statistics
from opwire_diffcheck.checks.gradients.inputs import short_lanes
from opwire_diffcheck.checks.gradients.reduction import over
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, Check
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, transposed
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array, DType, format_of, is_complex, round_to, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents, gradient, unbroadcast, with_pullback, within
from opwire_diffcheck.checks.kit.lanes import Lanes
from opwire_diffcheck.checks.kit.steps import step_roundoff
from opwire_diffcheck.checks.reduction import over_several_dims


def pairs(draw: Draw) -> Iterator[Call]:
    def apart(*shape: int) -> tuple[Array, Array]:
        """Their differences are exact, and of distinct sizes."""
        gaps = (1 + draw.rng.permutation(math.prod(shape)).reshape(shape)) / 8
        other = draw.tied(*shape)
        return round_to(widen(other) + np.where(draw.mask(*shape), gaps, -gaps), draw.dtype), other

    for p in 0, 1, draw.pick([3, 2.5]), draw.pick([0.5, -1]), draw.pick([math.inf, -math.inf]):
        yield Call(*apart(3, 5), p=p)
    yield Call(draw.ordinary(SHORT), draw.ordinary(SHORT))
    yield Call(transposed(draw.tied(3, 5)), draw.tied(5), p=draw.pick([1, 2, 3]))
    yield Call(np.ones(3, draw.dtype), np.ones(3, draw.dtype))


def relative_error(stored: float, added: int, dtype: DType) -> float:
    """The relative error of some steps in the tensor's dtype, and some in a sum."""
    return float(stored * step_roundoff(dtype) + gamma(added, dtype)) * (2 if is_complex(dtype) else 1)


def _of_spread(is_root: bool, call: Call, cotangents: Cotangents) -> list[Expected]:
    (input,), options = call.args, call.kwargs
    lanes, smallest = Lanes(input.shape, options.get("dim")), format_of(input.dtype).smallest
    x, count = lanes.rows(input), lanes.length
    g, g_mean = (0.0 if it is None else lanes.rows_of_output(it) for it in (*cotangents, None)[:2])
    divisor = np.float64(statistics.freedom(count, options.get("unbiased", True), options.get("correction")))
    deviations = x - x.sum(1, keepdims=True) / count
    mean_error = relative_error(1, count, input.dtype) * np.abs(x).sum(1, keepdims=True) / count + smallest
    scale, relative, kink = 2 * g / divisor, np.array(relative_error(6, 0, input.dtype)), np.zeros(())
    if is_root:
        forward = statistics.std.reference(input, **options)
        assert isinstance(forward, Expected)
        root, root_error = (lanes.rows_of_output(np.asarray(it)) for it in (forward.value, forward.error))
        # Where all are equal, any slope of a norm is right.
        scale, kink = np.where(root == 0, 0, scale / (2 * root)), (root == 0) * np.abs(g) / np.sqrt(divisor)
        relative = relative + np.where(root == 0, 0, (root_error + smallest) / root)
    value = scale * deviations + g_mean / count
    error = np.abs(scale) * (mean_error + relative * (np.abs(deviations) + mean_error)) + kink
    error = error + relative_error(3, 0, input.dtype) * np.abs(g_mean) / count + 2 * smallest
    return [within(lanes.tensor(value), lanes.tensor(error), input)]


def _spread(forward: Check, is_root: bool) -> Check:
    inputs = over(short_lanes), over_several_dims, statistics.corrections
    return with_pullback(forward, partial(_of_spread, is_root), inputs, INEXACT)


var, var_mean = _spread(statistics.var, is_root=False), _spread(statistics.var_mean, is_root=False)
std, std_mean = _spread(statistics.std, is_root=True), _spread(statistics.std_mean, is_root=True)


@gradient(statistics.dist, pairs)
def dist(g: Array, input: Array, other: Array, p: float = 2) -> Answer:
    d, dtype = widen(input) - widen(other), input.dtype
    gaps = np.abs(d)
    if p == 0:
        slopes = error = np.zeros(d.shape)
    elif math.isinf(p):
        is_extreme = gaps == (gaps.max() if p > 0 else gaps.min())
        slopes, error = np.sign(d) * is_extreme / is_extreme.sum(), is_extreme * float(is_extreme.sum() > 1)
    else:
        norm = np.sum(gaps**p) ** (1 / p)
        slopes = np.where(d == 0, 0, np.sign(d) * (gaps / norm) ** (p - 1))
        # Two powers, whose bases are rounded, a quotient and a product. At a kink, any slope from -1 to 1.
        error = np.abs(slopes) * relative_error(6 + 3 * abs(p - 1), d.size, dtype) * (p != 1)
        error = np.where(d == 0, float(p == 1 or norm == 0), error + format_of(dtype).smallest * (p != 1))
    terms, errors = widen(g) * slopes, np.abs(widen(g)) * error
    # A count may as well have no gradient as one of zero.
    return unbroadcast(terms, errors, input).or_refused(p == 0), unbroadcast(-terms, errors, other)
