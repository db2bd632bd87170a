"""Gradients of diagonals and triangles."""

from opwire_diffcheck.checks import diagonals
from opwire_diffcheck.checks.kit.routing import moving

diag = moving(diagonals.diag)
diag_embed = moving(diagonals.diag_embed)
diagflat = moving(diagonals.diagflat)
diagonal = moving(diagonals.diagonal)
diagonal_scatter = moving(diagonals.diagonal_scatter)
tril = moving(diagonals.tril)
triu = moving(diagonals.triu)
