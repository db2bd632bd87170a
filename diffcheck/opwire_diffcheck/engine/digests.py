"""Checksums of a cell's calls and answers, by which two runs are compared."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opwire_diffcheck.checks import Call, Check
from opwire_diffcheck.findings.variants import leaves
from opwire_diffcheck.targets.protocol import Outcome, Returned, Target

_TELLING_ELEMENTS = 16
"""Inputs from another seed or generator differ within their first few elements."""


class Digesting(Target):
    """A target, with a checksum of all that it has answered."""

    def __init__(self, target: Target) -> None:
        self.name, self.runs_torch = target.name, target.runs_torch
        self.inputs = self.outputs = 0
        self._target = target

    def note(self, call: Call) -> None:
        for leaf in leaves(call):
            is_tensor = isinstance(leaf, np.ndarray)
            data = leaf.flat[:_TELLING_ELEMENTS].tobytes() if is_tensor else repr(leaf).encode()
            self.inputs = zlib.crc32(data, self.inputs)

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        outcome = self._target.call(op, args, kwargs)
        self.outputs = zlib.crc32(type(outcome).__name__.encode(), self.outputs)
        for output in outcome.outputs if isinstance(outcome, Returned) else ():
            is_nan = output != output  # all NaNs are equal
            values = output[~is_nan] if is_nan.any() else output
            self.outputs = zlib.crc32(values.tobytes(), self.outputs)
        return outcome

    def adapt(self, check: Check) -> Check:
        return self._target.adapt(check)

    def environment(self) -> Mapping[str, Any]:
        return self._target.environment()

    def forked(self) -> None:
        self._target.forked()

    def close(self) -> None:
        self._target.close()
