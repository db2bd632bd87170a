"""The sizes of vectors and matrices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.bounds import ELEMENTARY_ULPS, gamma
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw, broadcast, offset
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX128,
    FLOAT64,
    INEXACT,
    Array,
    DType,
    accumulator,
    is_complex,
    real_part,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.matrices import FACTORABLE, general, stored
from opwire_diffcheck.checks.kit.perturbation import (
    compounded,
    condition_of,
    direct_error,
    iterative_error,
    near,
    singular_values,
)
from opwire_diffcheck.checks.kit.refusals import Invalid

Order = float | str
Dims = int | Sequence[int] | None

VECTOR_ORDERS = (2, 1, 0, math.inf, -math.inf, 3, 0.5, -1.5)
BY_SUMS: tuple[Order, ...] = ("fro", 1, -1, math.inf, -math.inf)
BY_SINGULAR_VALUES: tuple[Order, ...] = ("nuc", 2, -2)
_FUNCTION = 2 * ELEMENTARY_ULPS
"""The roundings in a power or a modulus."""


def wider(draw: Draw) -> DType:
    return COMPLEX128 if is_complex(draw.dtype) else draw.pick([FLOAT64, accumulator(draw.dtype)])


def matrix_orders(draw: Draw) -> tuple[Order, ...]:
    return BY_SUMS + BY_SINGULAR_VALUES * (draw.dtype in FACTORABLE)


def vectors(draw: Draw) -> Iterator[Call]:
    for ord in VECTOR_ORDERS:
        rows = draw.ordinary(4, SHORT)
        rows[np.arange(3), draw.indices(SHORT, 3)] = 0, math.inf, math.nan
        yield Call(draw.pick([offset, draw.laid_out])(rows), ord=ord, dim=-1, keepdim=draw.flag())
    some = [{"ord": draw.pick(VECTOR_ORDERS)} for _ in range(3)]
    yield Call(draw.special(), **some[0])
    yield Call(draw.laid_out(draw.ordinary(3, 4, 5)), **some[1], dim=draw.pick([0, (0, 2), (-1, 1)]))
    yield Call(broadcast(draw.tied(5), 3), **some[2], keepdim=True)
    yield Call(draw.ordinary(3, 0), ord=draw.pick([2, 1, 0, 3]), dim=draw.integer(0, 2))
    yield Call(draw.ordinary(LONG))
    yield Call(draw.ordinary(5, 7), dim=0, dtype=wider(draw))
    scaled = np.array(matrices.extreme_scales(draw))[:, None] * matrices.gaussian(draw, 2, 9)
    yield Call(stored(draw, scaled), ord=draw.pick([2, 3]), dim=1)


def matrix_batches(draw: Draw) -> Iterator[Call]:
    orders = matrix_orders(draw)
    for ord in orders:
        dim = draw.pick([{}, {"dim": (2, 0)}, {"dim": (0, 1)}])
        yield Call(draw.laid_out(draw.ordinary(3, 4, 5)), ord=ord, keepdim=draw.flag(), **dim)
    yield Call(draw.ordinary(matrices.MEDIUM, SHORT))
    yield Call(draw.ordinary(1, 1), ord=draw.pick(orders))
    yield Call(draw.ordinary(*draw.pick([(0, 3), (3, 0), (0, 2, 2)])), ord=draw.pick(["fro", 1, math.inf]))
    yield Call(draw.ordinary(4, 3), ord=draw.pick(orders), dtype=wider(draw))
    spoiled = draw.ordinary(2, 3, 4)
    spoiled[:, 1, 2] = math.inf, math.nan
    yield Call(spoiled, ord=draw.pick(BY_SUMS))
    for scale in matrices.extreme_scales(draw):
        yield Call(stored(draw, scale * general(draw, 3, 4)), ord=draw.pick(orders))


def vectors_and_matrices(draw: Draw) -> Iterator[Call]:
    """The same order means one thing over one dimension and another over two."""
    for ord in matrix_orders(draw):
        shape, dim = draw.pick([((4, 5), {}), ((3, 4, 5), {"dim": (2, 0)})])
        yield Call(draw.laid_out(draw.ordinary(*shape)), ord=ord, keepdim=draw.flag(), **dim)
    for ord in (2, 1, draw.pick(VECTOR_ORDERS[2:5]), draw.pick(VECTOR_ORDERS[5:])):
        along: dict[str, Any] = draw.pick([{}, {"dim": 0}, {"dim": (-1,)}])
        input = draw.ordinary(4, 5) if along else draw.ordinary(SHORT)
        yield Call(draw.laid_out(input), ord=ord, keepdim=draw.flag(), **along)
    yield Call(draw.ordinary(*draw.pick([(), (0,), (2, 3, 4)])), keepdim=draw.flag())
    yield Call(draw.ordinary(2, 3, 4), dim=(0, 2), dtype=wider(draw))
    yield Call(stored(draw, draw.pick(matrices.extreme_scales(draw)) * general(draw, 3, 4)))


def conditioned(draw: Draw) -> Iterator[Call]:
    orders = BY_SUMS + BY_SINGULAR_VALUES
    yield from (Call(stored(draw, general(draw, 2, 4, 4)), p=p) for p in orders)
    yield from (Call(matrix, p=draw.pick(orders)) for matrix in matrices.invertible(draw) if matrix.size)
    yield Call(stored(draw, general(draw, *draw.pick([(2, 6, 3), (3, 5)]))))
    yield Call(np.zeros(draw.pick([(0, 0), (2, 0, 0), (0, 3, 3)]), draw.dtype))
    yield Call(matrices.singular(draw), p=draw.pick(["fro", 1, math.inf]))
    yield Call(np.zeros((2, 2), draw.dtype), p=draw.pick([2, "nuc", 1]))


def axes_of(dim: Dims) -> tuple[int, ...] | None:
    return None if dim is None else tuple(np.atleast_1d(dim).tolist())


def p_norm(values: Array, p: float, axes: tuple[int, ...] | None) -> Array:
    """With its dimensions kept. The largest term is made 1, so that no power leaves the range."""
    sizes = np.abs(values)
    if p == 0:
        return np.asarray((sizes != 0).sum(axes, keepdims=True), FLOAT64)
    extreme = (
        sizes.max(axes, keepdims=True, initial=0) if p > 0 else sizes.min(axes, keepdims=True, initial=np.inf)
    )
    if math.isinf(p):
        return np.asarray(extreme)
    unit = np.where(np.isfinite(extreme) & (extreme > 0), extreme, 1)
    return np.asarray(unit * ((sizes / unit) ** p).sum(axes, keepdims=True) ** (1 / p))


def p_norm_error(value: Array, p: float, count: int, dtype: DType) -> Array:
    """Relative. The root divides the sum's error by p; and 1/p is rounded, which shows by the logarithm."""
    if p == 0:
        return np.zeros(())
    steps: Any = _FUNCTION * is_complex(dtype)
    if p in (1, 2):
        steps += (count + 2) / p + 1
    elif math.isfinite(p):
        logarithm = np.abs(np.log(np.where(np.isfinite(value) & (value > 0), value, 1)))
        steps += (count + _FUNCTION) / abs(p) + _FUNCTION + logarithm
    return np.asarray(gamma(steps, dtype))


def norm_within(value: Array, error: Any, dtype: DType) -> Expected:
    return Expected(value, real_part(dtype), 0.5, np.where(np.isfinite(value), error, 0))


def _reduced(expected: Expected, axes: tuple[int, ...] | None, keepdim: bool) -> Expected:
    if keepdim:
        return expected
    return replace(expected, value=expected.value.squeeze(axes), error=np.squeeze(expected.error, axes))


def _of_vectors(input: Array, ord: float, axes: tuple[int, ...] | None, dtype: DType) -> Expected:
    value = p_norm(widen(input), ord, axes)
    return norm_within(
        value, value * p_norm_error(value, ord, input.size // max(value.size, 1), dtype), dtype
    )


def of_matrices(values: Array, ord: Order, axes: tuple[int, ...] = (-2, -1)) -> Array:
    """With both dimensions kept."""
    if ord == "fro":
        return p_norm(values, 2, axes)
    p = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
    if ord in BY_SINGULAR_VALUES:
        spectrum = singular_values(np.moveaxis(values, axes, (-2, -1)))
        return np.moveaxis(p_norm(spectrum, p, (-1,))[..., None], (-2, -1), axes)
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    return p_norm(p_norm(values, 1, (summed,)), p, (compared,))


def _of_matrices(input: Array, ord: Order, axes: tuple[int, ...], dtype: DType) -> Expected:
    if ord == "fro":
        return _of_vectors(input, 2, axes, dtype)
    value, shape = of_matrices(widen(input), ord, axes), [input.shape[axis] for axis in axes]
    if ord not in BY_SINGULAR_VALUES:
        return norm_within(value, value * p_norm_error(value, 1, shape[ord not in (1, -1)], dtype), dtype)
    # No singular value moves further than the matrix does.
    each = iterative_error(np.empty(shape, dtype)) * of_matrices(widen(input), 2, axes)
    return norm_within(value, each * (min(shape) if ord == "nuc" else 1), dtype)


@check(vectors, dtypes=INEXACT, op="linalg.vector_norm")
def vector_norm(
    input: Array, ord: float = 2, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Expected:
    axes = axes_of(dim)
    expected = _reduced(_of_vectors(input, ord, axes, dtype or input.dtype), axes, keepdim)
    # A complex number with one infinite part and one NaN has either for its size.
    either = (np.isnan(input) & np.isinf(input)).any(axes, keepdims=keepdim)
    return expected.or_any(lambda actual: either & np.isnan(actual))


@check(matrix_batches, dtypes=INEXACT, op="linalg.matrix_norm")
def matrix_norm(
    input: Array,
    ord: Order = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Expected:
    return _reduced(_of_matrices(input, ord, tuple(dim), dtype or input.dtype), tuple(dim), keepdim)


@check(vectors_and_matrices, dtypes=INEXACT, op="linalg.norm")
def norm(
    input: Array,
    ord: Order | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Any:
    axes = axes_of(dim) or tuple(range(input.ndim))
    if ord is not None and len(axes) == 2:
        return matrix_norm.reference(input, ord, axes, keepdim, dtype)
    return vector_norm.reference(input, 2 if ord is None else ord, dim, keepdim, dtype)


def condition_number(input: Array, p: Order = 2) -> Array:
    if p in (2, -2):
        return np.asarray(condition_of(input)[..., 0, 0] ** (1 if p == 2 else -1))
    return np.asarray((of_matrices(input, p) * of_matrices(np.linalg.inv(input), p))[..., 0, 0])


@check(conditioned, dtypes=FACTORABLE, op="linalg.cond")
def cond(input: Array, p: Order = 2) -> Expected:
    """The inverse, or the smallest singular value, is as uncertain as the condition number makes it."""
    matrix, real = widen(input), real_part(input.dtype)
    if not input.size or (input == 0).all(-1).any():
        singular = Expected(np.full(input.shape[:-2], np.inf if input.size else 0.0), real)
        # For a matrix of zeros, it is zero times infinity.
        return singular.or_any(lambda actual: np.isnan(actual) & (input.size > 0 and not input.any()))
    value, condition = condition_number(matrix, p), condition_of(matrix)[..., 0, 0]
    if p in (2, -2):
        return near(value, value * compounded(iterative_error(input) * (1 + condition)), real)
    # No norm of the inverse's error exceeds n times its 2-norm.
    of_inverse = (
        compounded(direct_error(input) * condition) * of_matrices(np.linalg.inv(matrix), 2)[..., 0, 0]
    )
    error = input.shape[-1] * of_inverse * of_matrices(matrix, p)[..., 0, 0]
    return near(value, error + 2 * iterative_error(input) * value, real)


INVALID: Invalid = [
    ("linalg.vector_norm linalg.norm", lambda x: Call(x(2, 3), dim=2)),
    ("linalg.matrix_norm linalg.cond", lambda x: Call(x(3))),
    ("linalg.matrix_norm linalg.norm", lambda x: Call(x(2, 3), ord=3)),
    ("linalg.matrix_norm", lambda x: Call(x(2, 3), dim=(0, -2))),
    ("linalg.cond", lambda x: Call(x(2, 3), p=1)),
]
