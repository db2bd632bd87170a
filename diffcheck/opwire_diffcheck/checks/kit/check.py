"""A check: one op's reference, with the inputs to try it on."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import ALL, DType
from opwire_diffcheck.checks.kit.expected import Answer


class Aspect(StrEnum):
    VALUES = "values"
    GRADIENT = "gradient"


class Form(StrEnum):
    """How a case reaches its op. All but the last have the plain form's answer."""

    PLAIN = "plain"
    IN_PLACE = "in-place"
    OUT = "out"
    """The keyword `out` holds a tensor to write into, which may be one of the inputs."""
    OPERATOR = "operator"
    INVALID = "invalid"
    """The only right answer is an error."""


class Call:
    """The arguments of one case: the required ones by position, the rest by keyword."""

    form = Form.PLAIN

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs

    def given(self, /, **kwargs: Any) -> "Call":
        return Call(*self.args, **self.kwargs | kwargs).in_form(self.form)

    def in_form(self, form: Form) -> "Call":
        call = Call(*self.args, **self.kwargs)
        call.form = form
        return call

    @property
    def plain(self) -> "Call":
        """The arguments that a reference takes."""
        return Call(*self.args, **{name: value for name, value in self.kwargs.items() if name != "out"})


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
    aspect: Aspect = Aspect.VALUES
    gradient: "Check | None" = None
    """The check of this op's gradient. Its calls have the keyword `cotangents`, a tuple with an array or None
    for each output. Its answer has a gradient for each float tensor among the arguments, in order."""
    by_differences: bool = False
    """This gradient comes from finite differences, and not from a formula."""
    takes_out: Callable[[Call], bool] = lambda _: True
    """Whether torch's overload for this call has the `out` that the op's signature shows."""
    follows_torch: bool = True
    """False once a target's convention has replaced the op's definition."""

    def name_arguments(self, call: Call) -> dict[str, Any]:
        """The call's positional arguments under their parameters' names."""
        return dict(zip(inspect.signature(self.reference).parameters, call.args, strict=False))


def check(
    *inputs: Inputs,
    dtypes: Sequence[DType] = ALL,
    op: str | None = None,
    takes_out: Callable[[Call], bool] = lambda _: True,
) -> Callable[[Reference], Check]:
    """Makes a check of a reference. The function names the op, and its module names the family."""

    def make(reference: Reference) -> Check:
        family = reference.__module__.rpartition(".")[2]
        return Check(op or reference.__name__, family, reference, inputs, tuple(dtypes), takes_out=takes_out)

    return make
