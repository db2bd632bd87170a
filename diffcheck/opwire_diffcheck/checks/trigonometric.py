"""Circular and hyperbolic functions, and their inverses."""

import numpy as np

from opwire_diffcheck.checks.kit.bounds import elementary
from opwire_diffcheck.checks.kit.check import check
from opwire_diffcheck.checks.kit.dtypes import ORDERED, Array
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import binary, unary
from opwire_diffcheck.checks.kit.refusals import Invalid, shapes_clash


@check(unary)
def sin(input: Array) -> Expected:
    return elementary(np.sin, input)


@check(unary)
def cos(input: Array) -> Expected:
    return elementary(np.cos, input)


@check(unary)
def tan(input: Array) -> Expected:
    return elementary(np.tan, input)


@check(unary)
def asin(input: Array) -> Expected:
    return elementary(np.arcsin, input)


@check(unary)
def acos(input: Array) -> Expected:
    return elementary(np.arccos, input)


@check(unary)
def atan(input: Array) -> Expected:
    return elementary(np.arctan, input)


@check(unary)
def sinh(input: Array) -> Expected:
    return elementary(np.sinh, input)


@check(unary)
def cosh(input: Array) -> Expected:
    return elementary(np.cosh, input)


@check(unary)
def tanh(input: Array) -> Expected:
    return elementary(np.tanh, input)


@check(unary)
def asinh(input: Array) -> Expected:
    return elementary(np.arcsinh, input)


@check(unary)
def acosh(input: Array) -> Expected:
    return elementary(np.arccosh, input)


@check(unary)
def atanh(input: Array) -> Expected:
    return elementary(np.arctanh, input)


@check(binary, dtypes=ORDERED)
def atan2(input: Array, other: Array) -> Expected:
    return elementary(np.arctan2, input, other)


INVALID: Invalid = [("atan2", shapes_clash)]
