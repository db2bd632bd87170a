"""Which cases a run holds."""

import difflib
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opwire_diffcheck.checks import Call, Check, Draw
from opwire_diffcheck.checks.kit.dtypes import ALL, DType
from opwire_diffcheck.errors import CheckError


@dataclass(frozen=True)
class Suite:
    name: str
    rounds: int
    """How often every generator runs, with new values each time."""
    thorough: bool


SUITES = {suite.name: suite for suite in (Suite("quick", 1, False), Suite("full", 12, True))}


@dataclass(frozen=True)
class Plan:
    checks: tuple[Check, ...]
    dtypes: tuple[DType, ...]
    suite: Suite
    seed: int

    @cached_property
    def cells(self) -> list[tuple[Check, DType]]:
        both = [each for check in self.checks for each in (check, check.gradient) if each is not None]
        return [(check, dtype) for check in both for dtype in self.dtypes if dtype in check.dtypes]

    def cases(self, check: Check, dtype: DType) -> Iterator[Call]:
        """A cell's cases do not depend on which other ops the run holds."""
        for number in range(self.suite.rounds):
            yield from self._round(check, dtype, number)

    def count(self) -> int:
        """Generators give as many cases in every round, so the second round stands for all the later ones."""
        first = sum(len(self._round(*cell, 0)) for cell in self.cells)
        later = self.suite.rounds - 1
        return first + (later and later * sum(len(self._round(*cell, 1)) for cell in self.cells))

    def _round(self, check: Check, dtype: DType, number: int) -> list[Call]:
        rng = np.random.default_rng([self.seed, zlib.crc32(f"{check.op} {dtype}".encode()), number])
        partners = tuple(each for each in check.dtypes if each in self.dtypes)
        draw = Draw(rng, dtype, check.dtypes, partners, self.suite.thorough and number == 0)
        try:
            with np.errstate(all="ignore"):
                return [call for inputs in check.inputs for call in inputs(draw)]
        except Exception as error:
            raise CheckError(f"cannot make inputs for {check.op} in {dtype}: {error!r}") from error


def make_plan(
    checks: Mapping[str, Check],
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    suite: str = "quick",
    seed: int = 0,
    exhaustive: bool = False,
) -> Plan:
    """No ops means all of them, and likewise no dtypes."""
    named = {dtype.name: dtype for dtype in ALL}
    for kind, asked, known in ("op", ops, checks), ("dtype", dtypes, named), ("suite", [suite], SUITES):
        for name in asked:
            _require(kind, name, known)
    plan = Plan(
        tuple(check for op, check in checks.items() if not ops or op in ops),
        tuple(dtype for name, dtype in named.items() if not dtypes or name in dtypes),
        SUITES[suite],
        seed,
    )
    if not plan.cells:
        raise CheckError(f"nothing to check: {', '.join(ops)} cannot take {', '.join(dtypes)}")
    return plan


def _require(kind: str, name: str, known: Collection[str]) -> None:
    if name in known:
        return
    if kind != "op":
        raise CheckError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    namesakes = [op for op in known if op.endswith(f".{name}")]
    nearest = namesakes or difflib.get_close_matches(name, known, cutoff=0.4)
    raise CheckError(f"unknown op {name!r}" + (f"; the nearest are {', '.join(nearest)}" if nearest else ""))
