"""Gradients of a product that is added to a tensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import blas
from opwire_diffcheck.checks.kit.check import Call, Check, Inputs
from opwire_diffcheck.checks.kit.contractions import gradient_by, letters_of
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient


def _calls(equation: str) -> Inputs:
    def calls(draw: Draw) -> Iterator[Call]:
        yield next(iter(blas.plain(equation)(draw)))
        yield from blas.weighted(equation)(draw)

    return calls


def _of_added(forward: Check, equation: str) -> Check:
    """Each weight is one more factor. It may be rounded, and what it multiplies, or gives, is stored."""
    inputs, output = letters_of(equation)

    @gradient(forward, _calls(equation), dtypes=INEXACT)
    def product(g: Array, input: Array, left: Array, right: Array, beta: Any = 1, alpha: Any = 1) -> Answer:
        stretched = f"{output[len(output) - input.ndim :]},->{output}"
        scaled, factors = f"{','.join(inputs)},->{output}", [left, right, np.asarray(alpha)]
        by_input = gradient_by(0, g, stretched, [input, np.asarray(beta)], stores=2 * (beta != 1))
        return (
            by_input.or_refused(equation == blas.MV and blas.has_the_wrong_shape_in_torch(input, left)),
            *(gradient_by(place, g, scaled, factors, stores=2 * (alpha != 1)) for place in (0, 1)),
        )

    return product


addmm = _of_added(blas.addmm, blas.MM)
addmv = _of_added(blas.addmv, blas.MV)
addr = _of_added(blas.addr, blas.OUTER)
addbmm = _of_added(blas.addbmm, blas.SUMMED_BMM)
baddbmm = _of_added(blas.baddbmm, blas.BMM)
