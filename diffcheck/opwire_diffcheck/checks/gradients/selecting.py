"""Gradients of reading a part of a tensor."""

from opwire_diffcheck.checks import selecting
from opwire_diffcheck.checks.kit.routing import moving

narrow = moving(selecting.narrow)
select = moving(selecting.select)
take = moving(selecting.take)
take_along_dim = moving(selecting.take_along_dim, selecting.takings_along)
masked_select = moving(selecting.masked_select)
