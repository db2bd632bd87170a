"""Error functions, the normal distribution, and entropy."""

from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input
from opwire_diffcheck.arbiter.precision import only_if, with_fewer_digits


def _erfcx(x: Any) -> Any:
    only_if(abs(x) < 2**40)
    with mp.extraprec(80):
        return mp.exp(x * x) * mp.erfc(x)


def _ndtr(x: Any) -> Any:
    only_if(abs(x) < 2**20)
    return mp.ncdf(x)


def _erfinv(x: Any) -> Any:
    only_if(abs(x) < 1)
    return mp.erfinv(x)


def _ndtri(p: Any) -> Any:
    only_if(0 < p < 1)
    if p > 2**-20:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)))


def _entr(input: Any) -> Any:
    return -input * mp.log(input) if input > 0 else -mp.inf if input else 0


def _xlog1py(input: Any, other: Any) -> Any:
    only_if(other > -1)
    return input * mp.log1p(other)


_SLOW = {
    "erfc": mp.erfc,
    "erfinv": _erfinv,
    "special.erfcx": _erfcx,
    "special.ndtr": _ndtr,
    "special.log_ndtr": lambda x: mp.log1p(-_ndtr(-x)) if x > 0 else mp.log(_ndtr(x)),
    "special.ndtri": _ndtri,
}
ELEMENTWISE: dict[str, Definition] = {
    **{op: of_input(with_fewer_digits(function)) for op, function in _SLOW.items()},
    "special.entr": _entr,
    "special.xlog1py": _xlog1py,
}
