"""A check: one op's reference, with the inputs to try it on."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import ALL, DType
from opwire_diffcheck.checks.kit.expected import Answer


class Call:
    """The arguments of one case: the required ones by position, the rest by keyword."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs

    def given(self, /, **kwargs: Any) -> "Call":
        return Call(*self.args, **self.kwargs | kwargs)


Inputs: TypeAlias = Callable[[Draw], Iterable[Call]]
Reference: TypeAlias = Callable[..., Answer]


@dataclass(frozen=True)
class Check:
    op: str
    family: str
    reference: Reference
    """Takes the op's parameters, under the op's names."""
    inputs: tuple[Inputs, ...]
    dtypes: tuple[DType, ...]

    def name_arguments(self, call: Call) -> dict[str, Any]:
        """The call's positional arguments under their parameters' names."""
        return dict(zip(inspect.signature(self.reference).parameters, call.args, strict=False))


def check(
    *inputs: Inputs, dtypes: Sequence[DType] = ALL, op: str | None = None
) -> Callable[[Reference], Check]:
    """Makes a check of a reference. The function names the op, and its module names the family."""

    def make(reference: Reference) -> Check:
        family = reference.__module__.rpartition(".")[2]
        return Check(op or reference.__name__, family, reference, inputs, tuple(dtypes))

    return make
