"""Gradients of the ops that move elements, and of casts."""

from collections.abc import Iterator

from opwire_diffcheck.checks import shape
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import FLOATS, Array, DType
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import cast_error, gradient, within
from opwire_diffcheck.checks.kit.routing import moving


def into_pieces(draw: Draw) -> Iterator[Call]:
    for size in (3,), (2, 3, 4), (2, SHORT):
        yield Call(draw.laid_out(draw.special(*size)), dim=draw.pick([0, -len(size), len(size) // 3]))


def float_casts(draw: Draw) -> Iterator[Call]:
    return (Call(draw.laid_out(draw.special(SHORT)), dtype) for dtype in FLOATS)


reshape = moving(shape.reshape)
view = moving(shape.view)
transpose = moving(shape.transpose)
t = moving(shape.t)
permute = moving(shape.permute)
flip = moving(shape.flip)
expand = moving(shape.expand)
repeat = moving(shape.repeat)
unfold = moving(shape.unfold)
cat = moving(shape.cat)
stack = moving(shape.stack)
squeeze = moving(shape.squeeze)
unsqueeze = moving(shape.unsqueeze)
clone = moving(shape.clone)
contiguous = moving(shape.contiguous)
unbind = moving(shape.unbind, into_pieces)


@gradient(shape.to, float_casts)
def to(g: Array, input: Array, dtype: DType) -> Expected:
    return within(g, cast_error(g, input), input)
