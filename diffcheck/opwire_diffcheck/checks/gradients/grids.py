"""The gradient of a grid's coordinates."""

from opwire_diffcheck.checks import grids
from opwire_diffcheck.checks.kit.routing import moving

meshgrid = moving(grids.meshgrid)
