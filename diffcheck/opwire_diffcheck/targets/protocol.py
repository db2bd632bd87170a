"""What the engine needs of a target, and the ways in which a call can end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from numpy.typing import NDArray

if TYPE_CHECKING:
    from opwire_diffcheck.checks import Check


@dataclass(frozen=True)
class Returned:
    outputs: tuple[NDArray[Any], ...]
    """For an in-place form or `out`, what the written tensors hold afterwards, whatever the op returned."""
    changed_input: bool = False
    """An input that the call was not asked to write has other bits afterwards."""


@dataclass(frozen=True)
class Raised:
    message: str


@dataclass(frozen=True)
class Unsupported:
    """The target says that it lacks the op, or this form of it."""


@dataclass(frozen=True)
class Crashed:
    """The target died or hung. It is started again for the next call."""

    message: str


Outcome: TypeAlias = Returned | Raised | Unsupported | Crashed


class Target(Protocol):
    name: str
    runs_torch: bool
    """Whether torch's known defects apply."""

    def environment(self) -> Mapping[str, Any]:
        """Versions and settings, as JSON. Waits until the target is ready."""

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        """Leaves the arguments unchanged. Raises CheckError if the target is gone for good.

        An array that is given twice is one tensor. `op` is an op, its in-place form `NAME_`, an operator such
        as `__rsub__` (its tensor comes first), or `vjp`, which takes (name, args, kwargs, cotangents).
        """

    def adapt(self, check: "Check") -> "Check":
        """The check under the conventions and budgets that the target declares."""
        return check

    def forked(self) -> None:
        """Called in a forked process, which must reach the backend by a connection of its own."""

    def close(self) -> None: ...
