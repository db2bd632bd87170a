"""Products of vectors and matrices."""

import math

from opwire_service.control import WorkerConfig
from opwire_service.worker import costs, limits, sizes
from opwire_service.worker.guards import Arguments
from opwire_service.worker.sizes import Rule
from opwire_service.worker.tensors import broadcast_shape


def _matmul_size(args: Arguments) -> int:
    left, right = args["input"].shape, args["other"].shape
    if left[-1] != right[-2 if len(right) > 1 else -1]:
        return 0
    columns = right[-1] if len(right) > 1 else 1
    return int(math.prod((*broadcast_shape([left[:-2], right[:-2]]), *left[-2:-1], columns)))


def _matmul_cost(args: Arguments, config: WorkerConfig) -> None:
    left, right = args["input"], args["other"]
    if not left.numel() or not right.numel():
        return
    batch = math.prod(broadcast_shape([left.shape[:-2], right.shape[:-2]]))
    products = batch * math.prod(left.shape[-2:]) * (right.shape[-1] if right.ndim > 1 else 1)
    costs.check_products(products, "the product", left, config)
    for operand in (left, right):
        if operand.is_cpu and operand.ndim > 1:
            size = math.prod(operand.shape[-2:]) * operand.element_size()
            limits.check_host_bytes(size, "a matrix, which the product copies,", config)


SIZES = {"matmul": Rule(_matmul_size), "cross": sizes.BROADCAST}
COSTS = {"matmul": _matmul_cost}
