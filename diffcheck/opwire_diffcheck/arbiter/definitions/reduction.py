"""Reductions beyond the core's. The arbiter sees no NaN, so those that skip it are the plain ones."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.definitions.core import WHOLE as CORE
from opwire_diffcheck.arbiter.numbers import Definition, mp

log = np.frompyfunc(mp.log, 1, 1)


def exponentials(input: Any) -> Any:
    if not 0 < input.size <= 40 or np.max(np.abs(input)) > 2**20:
        raise ArithmeticError("no exponentials, or too many or too large to be worth their time")
    return np.asarray(np.frompyfunc(mp.exp, 1, 1)(input), object)


WHOLE: dict[str, Definition] = {
    "nansum": CORE["sum"],
    "nanmean": CORE["mean"],
    "logsumexp": lambda input, dim, keepdim=False: log(np.sum(exponentials(input), dim, keepdims=keepdim)),
}
