"""Rounding is flat. A jump has the slope of its two sides, so that no NaN or infinity comes of one."""

from opwire_diffcheck.checks import rounding
from opwire_diffcheck.checks.gradients.inputs import one_operand
from opwire_diffcheck.checks.kit.derivative import derivative

round = derivative(rounding.round, one_operand)(lambda x, decimals: 0)
floor = derivative(rounding.floor, one_operand)(lambda x: 0)
ceil = derivative(rounding.ceil, one_operand)(lambda x: 0)
trunc = derivative(rounding.trunc, one_operand)(lambda x: 0)
frac = derivative(rounding.frac, one_operand)(lambda x: 1)
