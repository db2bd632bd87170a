"""Linear layers and attention."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp

_MOST_PRODUCTS, _MOST_SCORES = 2000, 60


def _linear(input: Any, weight: Any, bias: Any = 0) -> Any:
    if input.size * len(weight) > _MOST_PRODUCTS:
        raise ArithmeticError("too many products to be worth their time")
    return input @ weight.T + bias


def _bilinear(input1: Any, input2: Any, weight: Any, bias: Any = 0) -> Any:
    pairs = input1[..., None, :, None] * input2[..., None, None, :]
    return (pairs * weight).sum((-2, -1)) + bias


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = 0,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if not 0 < query[..., 0].size * key.shape[-2] <= _MOST_SCORES or dropout_p:
        raise ArithmeticError("no scores, too many to be worth their time, or some left to chance")
    if enable_gqa:
        heads = query.shape[-3]
        key, value = (it[..., np.arange(heads) * it.shape[-3] // heads, :, :] for it in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (1 / mp.sqrt(query.shape[-1]) if scale is None else scale)
    is_bool = np.ndim(attn_mask) and isinstance(attn_mask.flat[0], int)
    exp = np.frompyfunc(mp.exp, 1, 1)
    powers = exp(scores) * attn_mask if is_bool else exp(scores + attn_mask)
    if is_causal:
        powers = np.tril(powers)
    sums = powers.sum(-1, keepdims=True)
    return powers @ value / np.where(sums == 0, 1, sums)


WHOLE: dict[str, Definition] = {
    "nn.functional.linear": _linear,
    "nn.functional.bilinear": _bilinear,
    "nn.functional.scaled_dot_product_attention": _attention,
}
