"""Gradients of merging, parting, moving and adding dimensions."""

from opwire_diffcheck.checks import reshaping
from opwire_diffcheck.checks.kit.routing import moving

flatten = moving(reshaping.flatten)
unflatten = moving(reshaping.unflatten)
ravel = moving(reshaping.ravel)
movedim = moving(reshaping.movedim)
broadcast_to = moving(reshaping.broadcast_to)
broadcast_tensors = moving(reshaping.broadcast_tensors)
atleast_1d = moving(reshaping.atleast_1d)
atleast_2d = moving(reshaping.atleast_2d)
atleast_3d = moving(reshaping.atleast_3d)
