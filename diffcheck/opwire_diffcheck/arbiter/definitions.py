"""Each op that does arithmetic, once more: in mpmath, sharing nothing with NumPy's kernels or the references.

A definition takes the op's parameters, with a tensor as one number if it is elementwise and otherwise as an
array of numbers. It raises ArithmeticError where it has nothing to say.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import mpmath  # type: ignore[import-untyped]
import numpy as np

mp = mpmath.mp.clone()
# Enough to add the smallest float64 to the largest, so sums and remainders are exact.
mp.prec = 2200

Definition = Callable[..., Any]


def _trunc(x: Any) -> Any:
    return mp.sign(x) * mp.floor(abs(x))


def _round(input: Any, decimals: int = 0) -> Any:
    if decimals:
        raise ArithmeticError("the scaling may round either way")
    return mp.nint(input)


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc" and not (mp.isint(input) and mp.isint(other) and abs(input) < 2**53):
        raise ArithmeticError("it is defined on the rounded quotient")
    return {None: lambda q: q, "floor": mp.floor, "trunc": _trunc}[rounding_mode](input / other)


def _pow(input: Any, exponent: Any) -> Any:
    if (input == 0 and not mp.re(exponent) >= 0) or abs(exponent) > 2**20:
        raise ArithmeticError("the sign of a zero decides, or the power is too large to form")
    return mp.power(input, exponent)


def _atan2(input: Any, other: Any) -> Any:
    if input == 0:
        raise ArithmeticError("the sign of a zero decides")
    return mp.atan2(input, other)


def _clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    raised = input if min is None or input > min else min
    return raised if max is None or raised < max else max


def _of_input(function: Definition) -> Definition:
    return lambda input: function(input)


def _of_two(function: Definition) -> Definition:
    return lambda input, other: function(input, other)


_SAME_NAME = "exp log log1p sqrt erf sigmoid sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
ELEMENTWISE: dict[str, Definition] = {
    **{name: _of_input(getattr(mp, name)) for name in (*_SAME_NAME.split(), "floor", "ceil", "sign")},
    **{name: _of_two(getattr(operator, name)) for name in ("mul", "eq", "ne", "gt", "ge", "lt", "le")},
    "add": lambda input, other, alpha=1: input + alpha * other,
    "sub": lambda input, other, alpha=1: input - alpha * other,
    "rsub": lambda input, other, alpha=1: other - alpha * input,
    "div": _div,
    "floor_divide": lambda input, other: mp.floor(input / other),
    "remainder": lambda input, other: input - other * mp.floor(input / other),
    "fmod": lambda input, other: input - other * _trunc(input / other),
    "pow": _pow,
    "neg": _of_input(operator.neg),
    "abs": _of_input(abs),
    "reciprocal": lambda input: 1 / input,
    "maximum": _of_two(max),
    "minimum": _of_two(min),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": _clamp,
    "atan2": _atan2,
    "round": _round,
    "trunc": _of_input(_trunc),
    "nn.functional.relu": lambda input: max(input, 0),
}


def _mean(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    total = np.sum(input, dim, keepdims=keepdim)
    return total / (input.size // np.size(total))


def _cross(input: Any, other: Any, dim: int | None = None) -> Any:
    axis = input.shape.index(3) if dim is None else dim
    (a, b, c), (x, y, z) = (np.moveaxis(each, axis, 0) for each in np.broadcast_arrays(input, other))
    return np.moveaxis(np.array([b * z - c * y, c * x - a * z, a * y - b * x]), 0, axis)


def _softmax(input: Any, dim: int, dtype: Any = None) -> Any:
    if input.size > 100:
        raise ArithmeticError("too many exponentials to be worth their time")
    powers = np.frompyfunc(mp.exp, 1, 1)(np.atleast_1d(input))
    return (powers / powers.sum(dim, keepdims=True)).reshape(input.shape)


def _scatter_add(input: Any, dim: int, index: Any, src: Any) -> Any:
    result = input.copy()
    for place in np.ndindex(index.shape):
        target = list(place)
        target[dim] = int(index[place])
        result[tuple(target)] += src[place]
    return result


def _index_add(input: Any, dim: int, index: Any, source: Any, alpha: Any = 1) -> Any:
    result = np.moveaxis(input.copy(), dim, 0)
    for position, terms in zip(index, np.moveaxis(source, dim, 0), strict=True):
        result[int(position)] += terms * alpha
    return np.moveaxis(result, 0, dim)


def _scan(step: np.ufunc) -> Definition:
    return lambda input, dim, dtype=None: step.accumulate(np.atleast_1d(input), dim).reshape(input.shape)


WHOLE: dict[str, Definition] = {
    "sum": lambda input, dim=None, keepdim=False, dtype=None: np.sum(input, dim, keepdims=keepdim),
    "prod": lambda input, dim=None, keepdim=False, dtype=None: np.prod(input, dim, keepdims=keepdim),
    "mean": _mean,
    "cumsum": _scan(np.add),
    "cumprod": _scan(np.multiply),
    "matmul": _of_two(np.matmul),
    "cross": _cross,
    "softmax": _softmax,
    "scatter_add": _scatter_add,
    "index_add": _index_add,
}


def _arange(place: int, start: Any, end: Any, step: Any = 1, dtype: Any = None) -> Any:
    return start + place * mp.mpmathify(step)


def _linspace(place: int, start: Any, end: Any, steps: int, dtype: Any = None) -> Any:
    start, end = mp.mpmathify(start), mp.mpmathify(end)
    value = start + (end - start) * place / max(steps - 1, 1)
    return _trunc(value) if dtype is not None and dtype.kind in "iu" else value


# These take the element's position first.
SEQUENCES: dict[str, Definition] = {
    "arange": _arange,
    "linspace": _linspace,
}


def to_float(value: Any) -> float:
    """The nearest float64. mpmath's own conversion rounds a subnormal twice."""
    value = mp.mpf(value)
    if not mp.isfinite(value) or abs(value) >= 2.0**-1022:
        return float(value)
    return math.copysign(math.ldexp(int(mp.nint(mp.ldexp(value, 1074))), -1074), mp.sign(value))
