"""The gradient of dropout."""

from collections.abc import Iterator

from opwire_diffcheck.checks import random
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient, within


def to_drop(draw: Draw) -> Iterator[Call]:
    seed = draw.integer(0, 2**31)
    yield Call(draw.laid_out(draw.ordinary(9, 99)), p=draw.pick([0.1, 0.3, 0.75]), seed=seed)
    yield from (Call(draw.ordinary(SHORT), p=p, seed=seed) for p in (0, 1))
    yield Call(draw.ordinary(SHORT), training=False, seed=seed)


@gradient(random.dropout, to_drop)
def dropout(g: Array, input: Array, p: float = 0.5, training: bool = True, seed: int = 0) -> Answer:
    """The cotangent, dropped out in its turn. A case does not show the output, so any mask will do."""
    return random.dropout.reference(g, p, training) if training and p else within(widen(g), 0.0, input)
