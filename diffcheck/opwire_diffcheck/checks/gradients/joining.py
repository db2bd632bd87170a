"""Gradients of cutting and joining."""

from opwire_diffcheck.checks import joining
from opwire_diffcheck.checks.kit.routing import moving

chunk = moving(joining.chunk)
split = moving(joining.split)
tensor_split = moving(joining.tensor_split)
hstack = moving(joining.hstack)
vstack = moving(joining.vstack)
dstack = moving(joining.dstack)
column_stack = moving(joining.column_stack)
block_diag = moving(joining.block_diag)
cartesian_prod = moving(joining.cartesian_prod)
