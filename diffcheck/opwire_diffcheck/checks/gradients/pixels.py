"""Gradients of the ops that move an image's pixels."""

from opwire_diffcheck.checks import pixels
from opwire_diffcheck.checks.kit.check import Inputs
from opwire_diffcheck.checks.kit.routing import moving


def _not_empty(inputs: Inputs) -> Inputs:
    """Torch cannot unshuffle an empty tensor, so the backward pass of a shuffle raises on one too."""
    return lambda draw: (call for call in inputs(draw) if call.args[0].size)


pad = moving(pixels.pad)
unfold = moving(pixels.unfold)
pixel_shuffle = moving(pixels.pixel_shuffle, _not_empty(pixels.deep_images))
pixel_unshuffle = moving(pixels.pixel_unshuffle, _not_empty(pixels.wide_images))
