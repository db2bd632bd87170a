"""Gradients of reading and writing by position or by mask."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import indexing
from opwire_diffcheck.checks.kit.arrangements import coordinates
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.routing import moving
from opwire_diffcheck.checks.kit.steps import Computed


def whole_scatters(draw: Draw) -> Iterator[Call]:
    """Torch has a gradient only for a source of the index's shape."""
    for call in indexing.gathers(draw):
        yield Call(*call.args, draw.laid_out(draw.special(*call.args[2].shape)))


def short_fill(draw: Draw) -> Iterator[Call]:
    """The value's gradient is a sum, whose bound is tight only while its terms are few."""
    yield Call(draw.special(3, 4), draw.mask(3, 4), draw.ordinary())


getitem = moving(indexing.getitem)
setitem = moving(indexing.setitem)
gather = moving(indexing.gather)
index_select = moving(indexing.index_select)
where = moving(indexing.where)
masked_fill = moving(indexing.masked_fill, indexing.masks, short_fill)


@gradient(indexing.scatter_add, whole_scatters)
def scatter_add(g: Array, input: Array, dim: int, index: Array, src: Array) -> Answer:
    return within(g, 0.0, input), within(g[coordinates(index, dim)], 0.0, src)


@gradient(indexing.index_add)
def index_add(g: Array, input: Array, dim: int, index: Array, source: Array, alpha: float = 1) -> Answer:
    taken = Computed.given(np.take(widen(g), index, dim), source.dtype)
    scaled = taken if alpha == 1 else alpha * taken
    return within(g, 0.0, input), within(scaled.value, scaled.error, source)
