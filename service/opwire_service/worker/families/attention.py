"""Attention."""

import math

from opwire.wire.errors import RefusedError
from opwire_service.control import WorkerConfig
from opwire_service.worker import costs
from opwire_service.worker.guards import Arguments
from opwire_service.worker.sizes import Rule
from opwire_service.worker.tensors import broadcast_shape

_NAME = "nn.functional.scaled_dot_product_attention"
# A score's exponential and its share of the softmax take about as long as this many multiplications.
_PRODUCTS_IN_A_SCORE = 64


def _queries(args: Arguments) -> int:
    query, own = args["query"], 3 if args.get("enable_gqa") else 2
    batch = broadcast_shape(args[name].shape[:-own] for name in ("query", "key", "value"))
    return int(math.prod((*batch, *query.shape[-own:-1])))


def _cost(args: Arguments, config: WorkerConfig) -> None:
    query, value = args["query"], args["value"]
    if query.numel() or value.numel():
        each = query.shape[-1] + value.shape[-1] + _PRODUCTS_IN_A_SCORE
        costs.check_products(_queries(args) * value.shape[-2] * each, "the attention", query, config)


def _a_value_for_each_key(args: Arguments) -> None:
    keys, values = (getattr(args[name], "shape", ())[-2:-1] for name in ("key", "value"))
    if keys and values and keys != values:
        raise RefusedError(
            f"key has {keys[0]} rows and value has {values[0]}, on which torch reads past the end of one; "
            "give a value for each key"
        )


SIZES = {_NAME: Rule(lambda args: _queries(args) * args["value"].shape[-1])}
COSTS = {_NAME: _cost}
GUARDS = {_NAME: _a_value_for_each_key}
