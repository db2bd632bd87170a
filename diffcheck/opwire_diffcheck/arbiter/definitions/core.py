"""The core ops."""

import operator
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input, of_two, trunc


def _round(input: Any, decimals: int = 0) -> Any:
    if decimals:
        raise ArithmeticError("the scaling may round either way")
    return mp.nint(input)


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc" and not (mp.isint(input) and mp.isint(other) and abs(input) < 2**53):
        raise ArithmeticError("it is defined on the rounded quotient")
    return {None: lambda q: q, "floor": mp.floor, "trunc": trunc}[rounding_mode](input / other)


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


_SAME_NAME = "exp log log1p sqrt erf sigmoid sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
ELEMENTWISE: dict[str, Definition] = {
    **{name: of_input(getattr(mp, name)) for name in (*_SAME_NAME.split(), "floor", "ceil", "sign")},
    **{name: of_two(getattr(operator, name)) for name in ("mul", "eq", "ne", "gt", "ge", "lt", "le")},
    "add": lambda input, other, alpha=1: input + alpha * other,
    "sub": lambda input, other, alpha=1: input - alpha * other,
    "rsub": lambda input, other, alpha=1: other - alpha * input,
    "div": _div,
    "floor_divide": lambda input, other: mp.floor(input / other),
    "remainder": lambda input, other: input - other * mp.floor(input / other),
    "fmod": lambda input, other: input - other * trunc(input / other),
    "pow": _pow,
    "neg": of_input(operator.neg),
    "abs": of_input(abs),
    "reciprocal": lambda input: 1 / input,
    "maximum": of_two(max),
    "minimum": of_two(min),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": _clamp,
    "atan2": _atan2,
    "round": _round,
    "trunc": of_input(trunc),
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
    "matmul": of_two(np.matmul),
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
    return trunc(value) if dtype is not None and dtype.kind in "iu" else value


SEQUENCES: dict[str, Definition] = {
    "arange": _arange,
    "linspace": _linspace,
}


CUT_ALONG_AN_AXIS = ["log", "log1p", "sqrt", "pow", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
