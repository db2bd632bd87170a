"""Convolutions, one product at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition

MOST_TERMS = 400


def for_each_axis(rank: int, *options: Any) -> list[Any]:
    return [np.broadcast_to(it, rank) for it in options]


def _pairs(weight: Any, groups: int) -> Iterator[tuple[int, int, Any]]:
    """The channel that the weight's first axis counts, the one that its second counts, and their kernel."""
    for first, second in np.ndindex(weight.shape[:2]):
        yield first, first // (len(weight) // groups) * weight.shape[1] + second, weight[first, second]


def _start(input: Any, weight: Any, bias: Any, channels: int, space: Any) -> tuple[Any, Any]:
    """The input and the bias in the result's shape, both with the batch last."""
    batched = np.moveaxis(input, 0, -1) if input.ndim == weight.ndim else input[..., None]
    if batched.shape[-1] * weight.size * min(np.prod(space), np.prod(batched.shape[1:-1])) > MOST_TERMS:
        raise ArithmeticError("too many products to be worth their time")
    result = np.zeros((channels, *space, batched.shape[-1]), object)
    return batched, result if bias is None else (result.T + bias).T


def _finish(result: Any, input: Any) -> Any:
    return np.moveaxis(result, -1, 0) if input.ndim == result.ndim else result[..., 0]


def _links(windows: Any, taps: Any, space: Any, stride: Any, before: Any, dilation: Any) -> list[Any]:
    """Each window and tap, with the place in `space` where they meet."""
    links = (
        (w, t, tuple(w * stride + t * dilation - before))
        for w in np.ndindex(*windows)
        for t in np.ndindex(*taps)
    )
    return [link for link in links if all(0 <= at < n for at, n in zip(link[2], space, strict=True))]


def _conv(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    rank, taps = weight.ndim - 2, np.array(weight.shape[2:])
    stride, dilation = for_each_axis(rank, stride, dilation)
    reach, space = (taps - 1) * dilation, input.shape[-rank:]
    added = {"same": reach, "valid": 0}[padding] if isinstance(padding, str) else 2 * np.array(padding)
    windows = (np.add(space, added) - reach - 1) // stride + 1
    batched, result = _start(input, weight, bias, len(weight), windows)
    links = _links(windows, taps, space, stride, added // 2, dilation)
    for to, of, kernel in _pairs(weight, groups):
        for window, tap, place in links:
            result[to][window] += batched[of][place] * kernel[tap]
    return _finish(result, input)


def _conv_transpose(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    rank, taps = weight.ndim - 2, np.array(weight.shape[2:])
    stride, padding, dilation = for_each_axis(rank, stride, padding, dilation)
    windows = np.array(input.shape[-rank:])
    space = (windows - 1) * stride - 2 * padding + (taps - 1) * dilation + output_padding + 1
    batched, result = _start(input, weight, bias, weight.shape[1] * groups, space)
    links = _links(windows, taps, space, stride, padding, dilation)
    for of, to, kernel in _pairs(weight, groups):
        for window, tap, place in links:
            result[to][place] += batched[of][window] * kernel[tap]
    return _finish(result, input)


WHOLE: dict[str, Definition] = {
    **{f"nn.functional.conv{rank}d": _conv for rank in (1, 2, 3)},
    **{f"nn.functional.conv_transpose{rank}d": _conv_transpose for rank in (1, 2)},
}
