"""Scans beyond the core's."""

from opwire_diffcheck.arbiter.definitions.core import WHOLE as CORE
from opwire_diffcheck.arbiter.definitions.reduction import exponentials, log
from opwire_diffcheck.arbiter.numbers import Definition

WHOLE: dict[str, Definition] = {
    "logcumsumexp": lambda input, dim: log(CORE["cumsum"](exponentials(input), dim)),
}
