"""The sizes of vectors and matrices, and of the gaps between points."""

from opwire_service.control import WorkerConfig
from opwire_service.worker import costs, limits, matrix_work, sizes
from opwire_service.worker.guards import Arguments


def _singular_values(args: Arguments, config: WorkerConfig) -> None:
    input, dims = args["input"], sizes.listed(args.get("dim", [-2, -1]))
    if args.get("ord") in ("nuc", 2, -2) and len({dim % input.ndim for dim in dims}) == len(dims) == 2:
        matrix_work.check_factoring(input.movedim(dims, [-2, -1]), config, matrix_work.ITERATING)


def _distances(args: Arguments) -> int:
    x1, x2 = args["x1"], args["x2"]
    return int(matrix_work.count(x1, x2) * x1.shape[-2] * x2.shape[-2])


def _differences(args: Arguments, config: WorkerConfig) -> None:
    x1, x2 = args["x1"], args["x2"]
    costs.check_products(_distances(args) * x1.shape[-1], "the distances", x1, config)
    for name, points in ("x1", x1), ("x2", x2):
        if points.is_cpu:
            size = matrix_work.count(x1, x2) * points.shape[-2] * points.shape[-1] * points.element_size()
            limits.check_host_bytes(size, f"the copy of {name} for each of the batch", config)


def _of_matrices(args: Arguments) -> int:
    return sizes.reduced({"dim": [-2, -1]} | args)


SIZES = {
    "linalg.vector_norm": sizes.Rule(sizes.reduced),
    "linalg.matrix_norm": matrix_work.rule(_of_matrices, "input"),
    "linalg.norm": matrix_work.rule(sizes.reduced, "input"),
    "linalg.cond": matrix_work.rule(_of_matrices, "input"),
    "cdist": sizes.Rule(_distances),
}
COSTS = {
    "linalg.matrix_norm": _singular_values,
    "linalg.norm": _singular_values,
    "linalg.cond": matrix_work.factoring("input", matrix_work.ITERATING),
    "cdist": _differences,
}
