"""Inputs for ops whose tensors must have one dtype."""

from collections.abc import Iterator
from dataclasses import replace

from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.inputs import binary


def two_alike(draw: Draw) -> Iterator[Call]:
    return binary(replace(draw, partners=()))
