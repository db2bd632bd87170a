"""Products of vectors and matrices, with or without an addend, and of any number of tensors."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp

_MOST_PRODUCTS = 1500


def _afford(products: int) -> None:
    if products > _MOST_PRODUCTS:
        raise ArithmeticError("too many products to be worth their time")


def _times(left: Any, right: Any) -> Any:
    _afford(left.size * (right.shape[-1] if right.ndim > 1 else 1))
    return np.matmul(left, right)


def _outer(left: Any, right: Any) -> Any:
    _afford(left.size * right.size)
    return np.asarray(np.multiply.outer(left, right))


def _kron(input: Any, other: Any) -> Any:
    _afford(input.size * other.size)
    return np.kron(input, other)


def _cross(input: Any, other: Any, dim: int = -1) -> Any:
    (a, b, c), (x, y, z) = (np.moveaxis(each, dim, 0) for each in np.broadcast_arrays(input, other))
    return np.moveaxis(np.array([b * z - c * y, c * x - a * z, a * y - b * x], object), 0, dim)


def _vecdot(x: Any, y: Any, dim: int = -1) -> Any:
    _afford(np.broadcast(x, y).size)
    return np.sum(np.atleast_1d(np.conj(x) * y), dim)


def _vander(x: Any, N: int | None = None) -> Any:
    bases = np.atleast_1d(x)
    return np.stack([bases**power for power in range(bases.shape[-1] if N is None else N)], -1)


def _added(product: Definition, *names: str) -> Definition:
    def definition(input: Any, beta: Any = 1, alpha: Any = 1, **factors: Any) -> Any:
        beta, alpha = (it if isinstance(it, int) else mp.mpmathify(it) for it in (beta, alpha))
        return input * beta + product(*(factors[name] for name in names)) * alpha

    return definition


def _tensordot(a: Any, b: Any, dims: Any = 2) -> Any:
    first, second = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    for in_a, in_b in zip(first, second, strict=True):
        if a.shape[in_a] == 1:
            b = b.sum(in_b, keepdims=True)
        elif b.shape[in_b] == 1:
            a = a.sum(in_a, keepdims=True)
    _afford(a.size * b.size // max(math.prod(a.shape[axis] for axis in first), 1))
    return np.tensordot(a, b, (list(first), list(second)))


def _inner(input: Any, other: Any) -> Any:
    return _tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


def _labels(subscripts: str, rank: int) -> list[Any]:
    """A dimension under the ellipsis has its place, counted from the ellipsis's end."""
    before, _, after = subscripts.partition("...")
    return [*before, *range(len(before + after) - rank, 0), *after]


def _einsum(equation: str, operands: Any) -> Any:
    """Term by term."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    labelled = [(_labels(own, it.ndim), it) for own, it in zip(inputs.split(","), operands, strict=True)]
    lengths: dict[Any, int] = {}
    for labels, operand in labelled:
        lengths |= {it: n for it, n in zip(labels, operand.shape, strict=True) if lengths.get(it, 1) == 1}
    _afford(math.prod(lengths.values()) * len(operands))
    if not arrow:
        output = "..." + "".join(sorted(it for it in filter(str.isalpha, inputs) if inputs.count(it) == 1))
    hidden = sum(isinstance(it, int) for it in lengths) if "..." in output else 0
    kept = _labels(output, len(output.replace("...", "")) + hidden)
    result = np.zeros([lengths[it] for it in kept], object)
    for places in itertools.product(*map(range, lengths.values())):
        at = dict(zip(lengths, places, strict=True))
        factors = (it[tuple(at[a] % n for a, n in zip(own, it.shape, strict=True))] for own, it in labelled)
        result[tuple(at[it] for it in kept)] += math.prod(factors)
    return result


WHOLE: dict[str, Definition] = {
    "mm": lambda input, mat2: _times(input, mat2),
    "bmm": lambda input, mat2: _times(input, mat2),
    "mv": lambda input, vec: _times(input, vec),
    "dot": lambda input, tensor: _times(input, tensor),
    "vdot": lambda input, other: _vecdot(input, other),
    "outer": lambda input, vec2: _outer(input, vec2),
    "kron": _kron,
    "trace": lambda input: sum(input[place, place] for place in range(min(input.shape))),
    "linalg.cross": _cross,
    "linalg.vecdot": _vecdot,
    "linalg.vander": _vander,
    "addmm": _added(_times, "mat1", "mat2"),
    "addmv": _added(_times, "mat", "vec"),
    "addr": _added(_outer, "vec1", "vec2"),
    "addbmm": _added(lambda left, right: _times(left, right).sum(0), "batch1", "batch2"),
    "baddbmm": _added(_times, "batch1", "batch2"),
    "einsum": _einsum,
    "tensordot": _tensordot,
    "inner": _inner,
    "linalg.multi_dot": lambda tensors: functools.reduce(_times, tensors),
}
