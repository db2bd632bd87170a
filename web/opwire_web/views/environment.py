"""What a run ran on, as rows of text."""

from collections.abc import Mapping
from typing import Any


def environment_rows(environment: Mapping[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    """A nested setting is named by its path, as in `versions.torch`."""
    rows = []
    for name, value in environment.items():
        if isinstance(value, Mapping):
            rows += environment_rows(value, f"{prefix}{name}.")
        else:
            rows.append(
                (prefix + name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
            )
    return rows
