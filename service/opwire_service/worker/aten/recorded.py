"""The kernels of `opwire.ops._recorded`."""

from collections.abc import Callable
from typing import Any

KERNELS: dict[str, Callable[..., Any]] = {}
