"""A complex element's gradient is that by its real part, plus i times that by its imaginary part."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import complex_numbers
from opwire_diffcheck.checks.gradients.inputs import moderate
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, broadcast
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array, from_parts, is_complex, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast, within
from opwire_diffcheck.layout import misalignment


def one_tensor(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(*draw.pick([(), (2, 0)])))
    yield Call(draw.laid_out(draw.ordinary(5, 14)))
    yield Call(broadcast(draw.tied(SHORT), 2))


def two_parts(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(moderate(draw, 5, 14)), draw.ordinary(5, 14))
    yield Call(np.abs(draw.tied(SHORT)), draw.spread(SHORT))
    yield Call(moderate(draw, 3, 1, 5), draw.ordinary(4, 1))
    yield Call(moderate(draw), draw.ordinary(*draw.pick([(SHORT,), (2, 0)])))


@gradient(complex_numbers.complex, two_parts)
def complex(g: Array, real: Array, imag: Array) -> tuple[Expected, Expected]:
    return unbroadcast(widen(g).real, 0.0, real), unbroadcast(widen(g).imag, 0.0, imag)


@gradient(complex_numbers.polar, two_parts)
def polar(g: Array, abs: Array, angle: Array) -> tuple[Expected, Expected]:
    """The cotangent along the radius, and across it. The direction may be had from the output, by `sgn`."""
    turned = np.where(abs < 0, np.nan, widen(g) * np.exp(-1j * widen(angle)))
    error = gamma(12, abs.dtype) * np.abs(turned)
    return unbroadcast(turned.real, error, abs), unbroadcast(abs * turned.imag, abs * error, angle)


@gradient(complex_numbers.real, one_tensor, dtypes=INEXACT)
def real(g: Array, input: Array) -> Expected:
    return _exactly(widen(g), input)


@gradient(complex_numbers.imag, one_tensor, dtypes=INEXACT)
def imag(g: Array, input: Array) -> Expected:
    return _exactly(from_parts(0, g), input)


@gradient(complex_numbers.conj, one_tensor, dtypes=INEXACT)
def conj(g: Array, input: Array) -> Expected:
    return _exactly(np.conj(widen(g)), input)


@gradient(complex_numbers.view_as_real, one_tensor, dtypes=INEXACT)
def view_as_real(g: Array, input: Array) -> Expected:
    """Torch views a contiguous cotangent as complex, and raises if its layout does not allow that."""
    has_no_view = misalignment(g) % 2 or not g.size
    return _exactly(from_parts(g[..., 0], g[..., 1]), input).or_refused(has_no_view)


@gradient(complex_numbers.view_as_complex)
def view_as_complex(g: Array, input: Array) -> Expected:
    return _exactly(widen(np.stack([g.real, g.imag], -1)), input)


def _exactly(value: Array, tensor: Array) -> Expected:
    """But for the sign of a zero part."""
    return within(value, 0.0, tensor).or_any(lambda actual: actual == value)


@gradient(complex_numbers.angle, one_tensor, dtypes=INEXACT)
def angle(g: Array, input: Array) -> Expected:
    return _across(widen(g), input)


@gradient(complex_numbers.sgn, one_tensor, dtypes=INEXACT)
def sgn(g: Array, input: Array) -> Expected:
    """It is exp(i * angle), so only the cotangent's part across the radius counts."""
    return _across(
        (widen(g) * np.conj(complex_numbers.direction(widen(input)))).imag, input, np.abs(widen(g))
    )


def _across(by_angle: Array, input: Array, size: Array | None = None) -> Expected:
    """For a function of the angle alone, which is flat along the real line and has a pole at 0j."""
    if not is_complex(input.dtype):
        return within(0.0, 0.0, input)
    z = widen(input)
    # The modulus comes in twice with 4 roundoffs, beside a complex product and a quotient.
    error = gamma(16, input.dtype) * (np.abs(by_angle) if size is None else size) / np.abs(z)
    return within(by_angle * 1j * z / np.abs(z) ** 2, error, input)
