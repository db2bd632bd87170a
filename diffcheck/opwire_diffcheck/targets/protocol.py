"""What the engine needs of a target, and the ways in which a call can end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray


@dataclass(frozen=True)
class Returned:
    outputs: tuple[NDArray[Any], ...]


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
    environment: Mapping[str, Any]
    runs_torch: bool
    """Whether torch's known defects apply."""

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        """Leaves the arguments unchanged. Raises CheckError if the target is gone for good."""

    def close(self) -> None: ...
