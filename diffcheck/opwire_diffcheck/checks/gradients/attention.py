"""The gradient of attention."""

import numpy as np

from opwire_diffcheck.checks import attention
from opwire_diffcheck.checks.kit.composite import gradient_of, moved, product, total, tracked
from opwire_diffcheck.checks.kit.dtypes import BOOL, Array
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.kit.steps import Computed


@gradient(attention.scaled_dot_product_attention, attention.attentions)
def scaled_dot_product_attention(
    g: Array,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Answer:
    def of_shared(tensor: Array, terms: Computed) -> Expected:
        if not enable_gqa:
            return gradient_of(tensor, terms)
        *batch, length, width = tensor.shape
        groups = query.shape[-3] // batch[-1]
        grouped = moved(terms, lambda each: each.reshape(*batch, groups, length, width))
        return gradient_of(tensor, grouped, (*batch, 1, length, width))

    dtype, scale = query.dtype, attention.scale_for(query, scale)
    keys, values = (attention.per_query_head(it, query, enable_gqa) for it in (key, value))
    shares, weights = attention.shares(query, keys, attn_mask, is_causal, scale), tracked(g, dtype)
    by_share = product(weights, tracked(values.mT, dtype))
    # The mean of `by_share` under the shares, which a fused kernel takes from the stored output.
    mean = total(shares * by_share, -1, keepdims=True)
    mean = mean.or_as(total(weights * product(shares, tracked(values, dtype)), -1, keepdims=True))
    by_score = shares * (by_share - mean)
    by_product = by_score * scale
    return (
        gradient_of(query, product(by_product, tracked(keys, dtype))),
        of_shared(key, product(moved(by_product, np.matrix_transpose), tracked(query, dtype))),
        of_shared(value, product(moved(shares, np.matrix_transpose), weights)),
        *([] if attn_mask is None or attn_mask.dtype == BOOL else [gradient_of(attn_mask, by_score)]),
    )
