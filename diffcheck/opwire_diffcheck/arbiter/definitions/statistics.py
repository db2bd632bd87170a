"""Variances, covariances and distances."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.definitions.core import WHOLE as CORE
from opwire_diffcheck.arbiter.numbers import Definition, mp, require_small

_MOST_ELEMENTS = 400
_sqrt, _conj = np.frompyfunc(mp.sqrt, 1, 1), np.frompyfunc(mp.conj, 1, 1)


def _var(
    input: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Any:
    """From the sums of the values and of their squares, which are exact here."""
    require_small(input, _MOST_ELEMENTS)
    total, squares = (np.sum(it, dim, keepdims=keepdim) for it in (input, input * _conj(input)))
    count = input.size // np.size(total)
    divisor = max(count - (int(unbiased) if correction is None else correction), 0)
    return abs(count * squares - total * _conj(total)) / count / divisor


def _std(input: Any, **options: Any) -> Any:
    return _sqrt(_var(input, **options))


def _with_mean(spread: Definition) -> Definition:
    def both(input: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
        return spread(input, dim=dim, keepdim=keepdim, **options), CORE["mean"](input, dim, keepdim)

    return both


def _cov(input: Any, correction: int = 1, fweights: Any = 1, aweights: Any = 1) -> Any:
    require_small(input, _MOST_ELEMENTS)
    x = np.atleast_2d(input)
    w = np.full(x.shape[1], mp.one) * fweights * aweights
    sums, total = x @ w, w.sum()
    scatter = (x * w) @ _conj(x).T * total - np.outer(sums, _conj(sums))
    return np.squeeze(scatter / max(total**2 - correction * np.sum(w * aweights), 0))


def _corrcoef(input: Any) -> Any:
    c = np.atleast_2d(_cov(input))
    return np.squeeze(c / _sqrt(np.outer(c.diagonal(), c.diagonal())))


def _dist(input: Any, other: Any, p: float = 2) -> Any:
    gaps = np.abs(np.ravel(input - other))
    require_small(gaps, _MOST_ELEMENTS)
    if p == 0:
        return np.count_nonzero(gaps)
    if mp.isinf(p):
        return max(gaps) if p > 0 else min(gaps)
    return mp.fsum(gap**p for gap in gaps) ** (mp.one / p)


WHOLE: dict[str, Definition] = {
    "var": _var,
    "std": _std,
    "var_mean": _with_mean(_var),
    "std_mean": _with_mean(_std),
    "cov": _cov,
    "corrcoef": _corrcoef,
    "dist": _dist,
}
