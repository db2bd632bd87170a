"""The gamma function's relatives."""

from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input, of_two
from opwire_diffcheck.arbiter.precision import only_if, with_fewer_digits


def _is_pole(x: Any) -> bool:
    return bool(x <= 0 and mp.isint(x))


def _lgamma(x: Any) -> Any:
    only_if(not _is_pole(x))
    return mp.re(mp.loggamma(x))


@with_fewer_digits
def _polygamma(n: int, x: Any) -> Any:
    only_if(not _is_pole(x) and (n < 2 or x > -60))
    if x < 0 and n < 2:
        reflected = (mp.pi / mp.sinpi(x)) ** 2 if n else mp.pi * mp.cospi(x) / mp.sinpi(x)
        return (-1) ** n * (mp.psi(n, 1 - x) - reflected)
    if n == 0 and x < 1:
        return mp.psi(0, x + 1) - 1 / x
    return mp.psi(n, x)


def _zeta(s: Any, q: Any) -> Any:
    only_if(1 < s < 100 and -60 < q < 2**30 and not _is_pole(q) and (q > 0 or mp.isint(s)))
    if mp.isint(s):
        return (-1) ** s * mp.psi(int(s) - 1, q) / mp.factorial(s - 1)
    # Mpmath's error is absolute, so a small result needs more digits.
    lost = int(s * max(mp.mag(q), 0))
    only_if(lost < 200)
    with mp.extraprec(lost):
        return mp.zeta(s, q)


def _incomplete(is_upper: bool) -> Definition:
    def regularised(a: Any, x: Any) -> Any:
        only_if(2**-40 < a < 2**11 and 0 < x < 2**12)
        return mp.gammainc(a, *((x, mp.inf) if is_upper else (0, x)), regularized=True)

    return of_two(with_fewer_digits(regularised))


ELEMENTWISE: dict[str, Definition] = {
    "lgamma": of_input(with_fewer_digits(_lgamma)),
    "digamma": lambda input: _polygamma(0, input),
    "polygamma": lambda n, input: _polygamma(n, input),
    "special.zeta": of_two(with_fewer_digits(_zeta)),
    "igamma": _incomplete(False),
    "igammac": _incomplete(True),
}
