"""What rounding leaves over."""

from opwire_diffcheck.arbiter.numbers import Definition, trunc

ELEMENTWISE: dict[str, Definition] = {"frac": lambda input: input - trunc(input)}
