"""Complex numbers: from their parts, and into them."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit.bounds import beyond_finite, budget, elementary, exact
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX,
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    Array,
    floating,
    from_parts,
    is_complex,
    promote,
    real_part,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import unary
from opwire_diffcheck.checks.kit.refusals import Invalid, shapes_clash
from opwire_diffcheck.checks.kit.same_dtype import two_alike

_PARTS = (FLOAT32, FLOAT64)


def views(draw: Draw) -> Iterator[Call]:
    """A real tensor only comes back as it is, so two cases are enough for it."""
    if is_complex(draw.dtype):
        yield from unary(draw)
    else:
        yield Call(draw.special())
        yield Call(draw.laid_out(draw.special(5, 14)))


def pairs(draw: Draw) -> Iterator[Call]:
    """Each pair lies side by side in memory, however the others lie."""
    yield Call(draw.special(2))
    yield Call(draw.special(1, 2)[:0])
    yield Call(draw.special(SHORT, 2))
    yield Call(draw.special(3, 5, 2).swapaxes(0, 1))
    yield Call(draw.special(9, 6)[::2, 2:4])


def moduli_and_angles(draw: Draw) -> Iterator[Call]:
    return (Call(np.abs(call.args[0], out=np.array(call.args[0])), call.args[1]) for call in two_alike(draw))


@check(two_alike, dtypes=_PARTS)
def complex(real: Array, imag: Array) -> Array:
    return round_to(from_parts(real, imag), promote(real.dtype, COMPLEX64))


@check(moduli_and_angles, dtypes=_PARTS)
def polar(abs: Array, angle: Array) -> Expected:
    """Open for a negative `abs`, as in C++. Each part has a sine's 2 ULP, which may be 4 of the product's."""
    r, turn, dtype = widen(abs), widen(angle), promote(abs.dtype, COMPLEX64)
    expected = Expected(from_parts(r * np.cos(turn), r * np.sin(turn)), dtype, budget(5, dtype))
    return beyond_finite(expected, r, turn).unspecified(r < 0)


@check(views)
def real(input: Array) -> Array:
    return input.real if is_complex(input.dtype) else input


@check(views, dtypes=COMPLEX)
def imag(input: Array) -> Array:
    return input.imag


@check(views)
def conj(input: Array) -> Array:
    return np.asarray(np.conj(input)) if is_complex(input.dtype) else input


@check(unary)
def angle(input: Array) -> Expected:
    """A real -0 gives 0, where a complex one gives π."""
    if not is_complex(input.dtype):
        return exact(
            lambda x: np.select([x < 0, x >= 0], [np.pi, 0], np.nan), input, dtype=floating(input.dtype)
        )
    z, dtype = widen(input), real_part(input.dtype)
    return Expected(np.asarray(np.arctan2(z.imag, z.real)), dtype, budget(2, dtype))


@check(unary)
def sgn(input: Array) -> Expected:
    x = widen(input)
    if not is_complex(input.dtype):
        return Expected(np.select([x > 0, x < 0], [1, -1], 0), input.dtype).either_zero(np.signbit(x))
    # The modulus has 2 ULP, which may be 4 of the quotient's.
    return elementary(direction, input, ulps=5).unspecified(np.isinf(x))


def direction(z: Array) -> Array:
    """By way of a number near one, whose modulus neither overflows nor loses digits."""
    _, exponent = np.frexp(np.maximum(np.abs(z.real), np.abs(z.imag)))
    x, y = np.ldexp(z.real, -exponent), np.ldexp(z.imag, -exponent)
    return np.where(z == 0, 0, from_parts(x / np.hypot(x, y), y / np.hypot(x, y)))


@check(views, dtypes=COMPLEX)
def view_as_real(input: Array) -> Array:
    return np.stack([input.real, input.imag], -1)


@check(pairs, dtypes=_PARTS)
def view_as_complex(input: Array) -> Array:
    return round_to(from_parts(input[..., 0], input[..., 1]), promote(input.dtype, COMPLEX64))


INVALID: Invalid = [("complex polar", shapes_clash), ("view_as_complex", lambda x: Call(x(2, 3)))]
