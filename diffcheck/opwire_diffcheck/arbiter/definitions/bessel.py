"""Bessel functions."""

from functools import partial
from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input
from opwire_diffcheck.arbiter.precision import only_if, with_fewer_digits


def _modified(order: int, is_scaled: bool, x: Any) -> Any:
    only_if(abs(x) < 2**40)
    value = mp.besseli(order, abs(x)) * (-1 if order and x < 0 else 1)
    return value * mp.exp(-abs(x)) if is_scaled else value


def _second_kind(order: int, x: Any) -> Any:
    only_if(x > 0)
    return mp.bessely(order, x)


_SLOW = {
    "i0": partial(_modified, 0, False),
    "special.i0e": partial(_modified, 0, True),
    "special.i1": partial(_modified, 1, False),
    "special.i1e": partial(_modified, 1, True),
    "special.bessel_j0": partial(mp.besselj, 0),
    "special.bessel_j1": partial(mp.besselj, 1),
    "special.bessel_y0": partial(_second_kind, 0),
    "special.bessel_y1": partial(_second_kind, 1),
}
ELEMENTWISE: dict[str, Definition] = {op: of_input(with_fewer_digits(it)) for op, it in _SLOW.items()}
