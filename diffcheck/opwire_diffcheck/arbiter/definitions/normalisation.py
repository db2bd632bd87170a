"""Normalisation layers, directions and distances."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp, require_small

_MOST_ELEMENTS = 250
_sqrt, _power = np.frompyfunc(mp.sqrt, 1, 1), np.frompyfunc(mp.power, 2, 1)


def _mean(x: Any, axes: Any) -> Any:
    sums = x.sum(axes, keepdims=True)
    return sums / (x.size // sums.size)


def _standardised(x: Any, axes: Any, eps: float) -> Any:
    require_small(x, _MOST_ELEMENTS)
    mean = _mean(x, axes)
    return (x - mean) * (1 / _sqrt(_mean(x * x, axes) - mean * mean + eps))


def _by_channel(
    axes: Any, input: Any, running: Any, weight: Any = 1, bias: Any = 0, eps: float = 1e-5
) -> Any:
    """Works on the transpose, with the channels last."""
    x = np.moveaxis(input, 1, -1)
    y = _standardised(x, axes, eps) if running is None else (x - running[0]) / _sqrt(running[1] + eps)
    return np.moveaxis(y * weight + bias, -1, 1)


def _batch_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    **options: Any,
) -> Any:
    running = None if training else (running_mean, running_var)
    return _by_channel(tuple(range(input.ndim - 1)), input, running, **options)


def _instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    **options: Any,
) -> Any:
    running = None if use_input_stats else (running_mean, running_var)
    return _by_channel(tuple(range(1, input.ndim - 1)), input, running, **options)


def _group_norm(input: Any, num_groups: int, weight: Any = 1, bias: Any = 0, eps: float = 1e-5) -> Any:
    require_small(input, _MOST_ELEMENTS)
    y = _standardised(input.reshape(len(input) * num_groups, -1), 1, eps).reshape(input.shape)
    return np.moveaxis(np.moveaxis(y, 1, -1) * weight + bias, -1, 1)


def _last(shape: Any) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


def _layer_norm(input: Any, normalized_shape: Any, weight: Any = 1, bias: Any = 0, eps: float = 1e-5) -> Any:
    return _standardised(input, _last(normalized_shape), eps) * weight + bias


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = 1, eps: float | None = None) -> Any:
    require_small(input, _MOST_ELEMENTS)
    if eps is None:
        raise ArithmeticError("the dtype decides eps")
    return input * weight / _sqrt(_mean(input * input, _last(normalized_shape)) + eps)


def _norm(x: Any, p: float, dim: Any) -> Any:
    require_small(x, _MOST_ELEMENTS)
    if p == 0:
        return (x != 0).sum(dim, keepdims=True).astype(object)
    if mp.isinf(p):
        return (np.max if p > 0 else np.min)(abs(x), dim, keepdims=True)
    return _power(_power(abs(x), p).sum(dim, keepdims=True), 1 / mp.mpf(p))


def _normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    return input / np.maximum(_norm(input, p, dim), eps)


def _cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    first, second = (_normalize(it, 2, dim, eps) for it in np.broadcast_arrays(x1, x2))
    return (first * second).sum(dim)


def _pairwise_distance(x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Any:
    return _norm(np.add(x1 - x2, mp.mpf(eps)), p, -1).sum(-1, keepdims=keepdim)


WHOLE: dict[str, Definition] = {
    f"nn.functional.{definition.__name__.removeprefix('_')}": definition
    for definition in (
        *(_batch_norm, _instance_norm, _group_norm, _layer_norm, _rms_norm),
        *(_normalize, _cosine_similarity, _pairwise_distance),
    )
}
