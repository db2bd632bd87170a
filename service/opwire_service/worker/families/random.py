"""Random tensors."""

from typing import Any

import torch

from opwire_service.worker import bounds, sizes
from opwire_service.worker.kernels import Kernel


def _uniform(low: float, high: float, size: list[int], generator: Any = None, **options: Any) -> torch.Tensor:
    result = torch.empty(size, **options)
    result.data.uniform_(low, high, generator=generator)
    return result


KERNELS: dict[str, Kernel] = {
    "randint": lambda high, size, low=0, **options: torch.randint(low, high, size, **options),
    "uniform": _uniform,
    "normal": lambda mean, std=1.0, **options: torch.normal(mean, std, **options),
}
USUAL_SIZE = sizes.CREATED
SIZES = {"bernoulli": sizes.LIKE_INPUT}
BAD_VALUES: dict[str, bounds.BadValue] = {
    "bernoulli": (lambda args: None if "p" in args else bounds.improbable(args["input"]), RuntimeError),
}
