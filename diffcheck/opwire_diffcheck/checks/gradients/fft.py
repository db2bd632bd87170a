"""Gradients of Fourier transforms: the adjoint transform of the cotangent."""

from opwire_diffcheck.checks import fft as forward
from opwire_diffcheck.checks.fft import Ints, Variant
from opwire_diffcheck.checks.kit.check import Check
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.routing import moving


def _along_one(check: Check, variant: Variant) -> Check:
    @gradient(check, forward.signals, dtypes=INEXACT)
    def adjoint(
        g: Array, input: Array, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Answer:
        return within(*variant.transform(input, n, dim, norm).adjoint(g, input), input)

    return adjoint


def _along_several(check: Check, variant: Variant, usual: Ints = None) -> Check:
    @gradient(check, forward.images, dtypes=INEXACT)
    def adjoint(g: Array, input: Array, s: Ints = None, dim: Ints = usual, norm: str | None = None) -> Answer:
        return within(*variant.transform(input, s, dim, norm).adjoint(g, input), input)

    return adjoint


fft = _along_one(forward.fft, forward.FORWARD)
ifft = _along_one(forward.ifft, forward.INVERSE)
rfft = _along_one(forward.rfft, forward.OF_REAL)
irfft = _along_one(forward.irfft, forward.TO_REAL)
hfft = _along_one(forward.hfft, forward.OF_HERMITIAN)
ihfft = _along_one(forward.ihfft, forward.TO_HERMITIAN)
fft2 = _along_several(forward.fft2, forward.FORWARD, forward.LAST_TWO)
ifft2 = _along_several(forward.ifft2, forward.INVERSE, forward.LAST_TWO)
rfft2 = _along_several(forward.rfft2, forward.OF_REAL, forward.LAST_TWO)
irfft2 = _along_several(forward.irfft2, forward.TO_REAL, forward.LAST_TWO)
fftn = _along_several(forward.fftn, forward.FORWARD)
ifftn = _along_several(forward.ifftn, forward.INVERSE)
rfftn = _along_several(forward.rfftn, forward.OF_REAL)
irfftn = _along_several(forward.irfftn, forward.TO_REAL)
fftshift = moving(forward.fftshift)
ifftshift = moving(forward.ifftshift)
