"""Calls of `opwire_torch` that ATen has no overload for, as schemas in ATen's notation."""

SCHEMAS: dict[str, str] = {}
