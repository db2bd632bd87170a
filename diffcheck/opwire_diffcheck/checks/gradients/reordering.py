"""Gradients of repeating, shifting, turning and mirroring."""

from opwire_diffcheck.checks import reordering
from opwire_diffcheck.checks.kit.routing import moving

tile = moving(reordering.tile)
repeat_interleave = moving(reordering.repeat_interleave)
roll = moving(reordering.roll)
rot90 = moving(reordering.rot90)
fliplr = moving(reordering.fliplr)
flipud = moving(reordering.flipud)
