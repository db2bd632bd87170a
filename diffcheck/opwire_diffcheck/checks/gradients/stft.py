"""Gradients of the short-time Fourier transform and its inverse, by the input and by the window."""

from typing import Any

import numpy as np

from opwire_diffcheck.checks import stft as forward
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX64,
    INEXACT,
    Array,
    from_parts,
    is_complex,
    promote,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.stft import PRODUCT_STEPS, Frames


@gradient(forward.stft, forward.signals, dtypes=INEXACT)
def stft(g: Array, input: Array, n_fft: int, **options: Any) -> Answer:
    frames, transform = forward.analysis(input, n_fft, **options)
    spectra = widen(g) if is_complex(g.dtype) else from_parts(g[..., 0], g[..., 1])
    samples, length = frames.cut_from(input), input.shape[-1]
    pulled, error = transform.adjoint(spectra.mT, np.empty(samples.shape, promote(input.dtype, COMPLEX64)))
    errors = (error + gamma(frames.overlap + PRODUCT_STEPS, input.dtype) * np.abs(pulled)) * np.abs(
        frames.window
    )
    by_input = _of(
        input, frames.added_up(pulled * np.conj(frames.window), length), frames.added_up(errors, length)
    )
    # Torch views a real cotangent as complex, and fails if it starts at an odd place in its storage.
    by_input = by_input.or_refused(not is_complex(g.dtype))
    if options.get("window") is None:
        return by_input
    terms = pulled * np.conj(samples)
    return by_input, _of_window(options["window"], frames, terms, error * np.abs(samples))


@gradient(forward.istft, dtypes=INEXACT)
def istft(g: Array, input: Array, n_fft: int, **options: Any) -> Answer:
    made = forward.synthesis(input, n_fft, **options)
    frames, transform = made.frames, made.transform
    divided = widen(g) / np.conj(made.envelope)
    pulled = frames.cut_from(divided)
    drift = frames.cut_from(np.abs(divided) * (made.envelope_error + gamma(PRODUCT_STEPS, input.dtype)))
    value, error = transform.adjoint(pulled * np.conj(frames.window), input.mT)
    # Each sample's error reaches each frequency, twice over where that stands for its mirror image too.
    copies = 2 if transform.half else 1
    error = error + copies * transform.scale * (drift * np.abs(frames.window)).sum(-1, keepdims=True)
    by_input = within(value.mT, error.mT, input)
    if options.get("window") is None:
        return by_input
    # The window multiplies each piece, and its square divides their sum.
    share = 2 * frames.window * frames.cut_from(made.signal)
    share_error = 2 * np.abs(frames.window) * frames.cut_from(made.error)
    sizes = np.abs(made.pieces.value) + np.abs(share)
    errors = np.abs(pulled) * (made.pieces.error + share_error) + drift * sizes
    terms = np.stack([pulled * np.conj(made.pieces.value), -pulled * np.conj(share)])
    return by_input, _of_window(options["window"], frames, terms, errors)


def _of_window(window: Array, frames: Frames, terms: Array, errors: Array) -> Expected:
    """The sum over all frames."""

    def total(each: Array) -> Array:
        return np.asarray(each.reshape(-1, len(frames.window)).sum(0)[frames.span])

    steps = terms.size // len(frames.window) + PRODUCT_STEPS
    return _of(window, total(terms), total(errors) + gamma(steps, window.dtype) * total(np.abs(terms)))


def _of(tensor: Array, value: Array, error: Array) -> Expected:
    return within(value if is_complex(tensor.dtype) else value.real, error, tensor)
