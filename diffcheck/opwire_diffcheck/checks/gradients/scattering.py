"""Gradients of writing over chosen elements. There is none where several values vie for one place."""

from collections.abc import Sequence

import numpy as np

from opwire_diffcheck.checks import scattering
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast, within
from opwire_diffcheck.checks.kit.routing import moving
from opwire_diffcheck.checks.kit.writes import (
    places_of,
)

scatter = moving(scattering.scatter, scattering.single_scatters)
index_copy = moving(scattering.index_copy, scattering.single_copies)
index_fill = moving(scattering.index_fill)
masked_scatter = moving(scattering.masked_scatter)
slice_scatter = moving(scattering.slice_scatter)
select_scatter = moving(scattering.select_scatter)


def _not_overwritten(g: Array, input: Array, places: Array, accumulate: bool) -> Expected:
    is_lost = np.isin(places_of(input, ...), places) & (not accumulate)
    return within(np.where(is_lost, 0, widen(g)), 0.0, input)


@gradient(scattering.put, scattering.single_puts, scattering.added_puts)
def put(g: Array, input: Array, index: Array, source: Array, accumulate: bool = False) -> Answer:
    places = places_of(input.ravel(), index.ravel())
    taken = widen(g).take(places).reshape(source.shape)
    return _not_overwritten(g, input, places, accumulate), within(taken, 0.0, source)


@gradient(scattering.index_put, scattering.single_subscripts, scattering.added_subscripts)
def index_put(
    g: Array, input: Array, indices: Sequence[Array], values: Array, accumulate: bool = False
) -> Answer:
    places = places_of(input, tuple(indices))
    return _not_overwritten(g, input, places, accumulate), unbroadcast(widen(g).take(places), 0.0, values)
