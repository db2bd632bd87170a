"""Gradients of the reductions by index: each value gets its part of its place's cotangent."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import grouping
from opwire_diffcheck.checks.kit.arrangements import resized
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, Inputs
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.steps import step_roundoff
from opwire_diffcheck.checks.kit.writes import Groups, places_of, scattered_places, sliced_places

_STORED_STEPS = 4
"""As in any product's gradient: the product, its weighting, and a division by the factor or a sum."""


def _small_groups(is_by_slice: bool) -> Inputs:
    """With ties, and zeros among the factors. Torch has a gradient only for a source of the index's shape."""

    def inputs(draw: Draw) -> Iterator[Call]:
        extreme = draw.pick(["amax", "amin"])
        kinds = [("prod", draw.factors), ("prod", draw.tied), ("mean", draw.ordinary), (extreme, draw.tied)]
        kinds += [
            ("amax", draw.ordinary),
            ("amin", draw.ordinary),
            *[("sum", draw.ordinary)] * (not is_by_slice),
        ]
        for reduce, values in kinds:
            dim = draw.integer(-2, 2)
            sent = resized((4, 4), dim, 5)
            index = draw.indices(4, *((5,) if is_by_slice else sent))
            input, source = (draw.laid_out(values(*shape)) for shape in ((4, 4), sent))
            yield Call(input, dim, index, source, reduce, include_self=draw.flag())

    return inputs


def _of_groups(
    g: Array, input: Array, places: Array, source: Array, reduce: str, include_self: bool
) -> Answer:
    groups = Groups.of(input, places, source, include_self)
    weights, sizes = widen(g).take(groups.places), groups.sizes[groups.places]
    # Whether the member of each row meets that of each column.
    meets = groups.places[:, None] == groups.places
    own = groups.places[: -source.size or None]

    def parted(each: Any) -> tuple[Array, Array]:
        """By tensor. An element of the input that does not count gets zero."""
        members, in_input = np.broadcast_to(each, weights.shape), np.zeros(input.size)
        in_input[own] = members[: len(own)]
        return in_input.reshape(input.shape), members[len(own) :].reshape(source.shape)

    def near(value: Array, relative: Any) -> list[Expected]:
        return list(map(within, parted(value), parted(relative * np.abs(value)), (input, source)))

    step = step_roundoff(input.dtype)
    if reduce == "sum":
        return tuple(near(weights, 0.0))
    if reduce == "mean":
        return tuple(near(weights / sizes, 2 * step))  # a reciprocal, and a product
    if reduce == "prod":
        others = np.where(meets & ~np.eye(len(meets), dtype=bool), groups.values, 1).prod(1)
        return tuple(near(weights * others, gamma(2 * sizes, input.dtype) + _STORED_STEPS * step))
    extremes = groups.fold(np.maximum if reduce == "amax" else np.minimum, groups.values)
    wins = groups.values == extremes[groups.places]
    rivals = (meets & wins).sum(1)
    even = near(wins * weights / rivals, 0.0)
    by_tensor = zip(even, (places_of(input, ...), places), parted(wins * rivals), strict=True)
    return tuple(it.or_any(_any_sharing(g, homes, tied, 2 * step)) for it, homes, tied in by_tensor)


def _any_sharing(g: Array, places: Array, rivals: Array, slack: float) -> Callable[[Array], Any]:
    """Tied elements take no more than their cotangent, and all of it unless the other tensor has a rival."""

    def by_place(each: Array) -> Array:
        return np.bincount(places.ravel(), each.ravel(), g.size)[places]

    def is_a_share(actual: Array) -> Any:
        shares = np.where(rivals > 1, actual / widen(g).take(places), 0)
        total, is_alone = by_place(shares), by_place(rivals > 1) == rivals
        return (rivals > 1) & (shares >= 0) & (total <= 1 + slack) & ((total >= 1 - slack) | ~is_alone)

    return is_a_share


@gradient(grouping.scatter_reduce, _small_groups(is_by_slice=False))
def scatter_reduce(
    g: Array, input: Array, dim: int, index: Array, src: Array, reduce: str, include_self: bool = True
) -> Answer:
    return _of_groups(g, input, scattered_places(input, dim, index), src, reduce, include_self)


@gradient(grouping.index_reduce, _small_groups(is_by_slice=True))
def index_reduce(
    g: Array, input: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool = True
) -> Answer:
    return _of_groups(g, input, sliced_places(input, dim, index), source, reduce, include_self)
