"""Convolutions."""

import math
from functools import partial

import torch

from opwire.wire.errors import RefusedError
from opwire_service.control import WorkerConfig
from opwire_service.worker import costs
from opwire_service.worker.guards import Arguments, tensors_in
from opwire_service.worker.windows import (
    Slide,
    per_axis,
    records_gradient,
    refuse_vast_windows,
    sized,
    slides,
)

_ONEDNN_DTYPES = torch.float32, torch.complex64, torch.bfloat16, torch.float16
# oneDNN's scratch memory grows with the square of the stride: at this one it is 2 GiB.
_LONGEST_STRIDE = 2**14


def _slides(args: Arguments) -> list[Slide]:
    weight = args["weight"]
    return slides(args, weight.ndim - 2, weight.shape[2:], 1)


def result_space(args: Arguments, transposed: bool) -> list[int]:
    axes = _slides(args)
    if not transposed:
        return [it.length if args.get("padding") == "same" else it.count() for it in axes]
    pairs = zip(axes, per_axis(args.get("output_padding", 0), len(axes)), strict=False)
    return [max((it.length - 1) * it.stride + it.span - 2 * it.padding + extra, 0) for it, extra in pairs]


def _batch(args: Arguments) -> int:
    return math.prod(args["input"].shape[: 1 - args["weight"].ndim])


def _elements(transposed: bool, args: Arguments) -> int:
    shape = args["weight"].shape
    filters = shape[1] * args.get("groups", 1) if transposed else shape[0]
    return int(_batch(args) * filters * math.prod(result_space(args, transposed)))


def _products(transposed: bool, args: Arguments) -> int:
    weight = args["weight"]
    windows = args["input"].shape[2 - weight.ndim :] if transposed else result_space(args, False)
    return int(_batch(args) * math.prod(windows) * weight.numel())


def _cost(transposed: bool, args: Arguments, config: WorkerConfig) -> None:
    costs.check_products(_products(transposed, args), "the convolution", args["input"], config)


def _guard(transposed: bool, args: Arguments) -> None:
    """What follows are faults of oneDNN, which torch may choose by the shapes and the number of threads."""
    input, weight = args["input"], args["weight"]
    if not input.is_cpu or input.dtype not in _ONEDNN_DTYPES or weight.ndim < 3 or not input.numel():
        return
    axes = _slides(args)
    refuse_vast_windows(axes)
    longest = max((it.stride for it in axes), default=1)
    if longest > _LONGEST_STRIDE and (transposed or records_gradient(*tensors_in(args))):
        raise RefusedError(
            f"stride is {longest}, and beyond {_LONGEST_STRIDE} torch's transposed convolution, which is "
            "also a convolution's backward pass, crashes or hangs"
        )
    if not transposed and axes and _misses_the_input(axes[-1]) and _may_be_channels_last(input, weight):
        raise RefusedError(
            "with this stride and padding every window lies in the padding, on which torch corrupts its "
            "memory in channels-last layout"
        )


def _misses_the_input(axis: Slide) -> bool:
    """A tap lies at window * stride + tap * dilation - padding. The loop is over the fewer of the two."""
    if min(axis[1:]) <= 0 or not axis.count():
        return False
    (few, step), (many, other) = sorted([(axis.count(), axis.stride), (axis.taps, axis.dilation)])
    for start in range(-axis.padding, few * step - axis.padding, step):
        first_inside = max(-(start // other), 0)
        if first_inside < many and start + first_inside * other < axis.length:
            return False
    return True


def _may_be_channels_last(input: torch.Tensor, weight: torch.Tensor) -> bool:
    by_channel = (it.stride()[1 - weight.ndim :] for it in (input, weight))
    return any(strides[0] == min(strides) for strides in by_channel)


_IS_TRANSPOSED = {
    f"nn.functional.{name}": "transpose" in name
    for name in ("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d")
}
SIZES = {op: sized(partial(_elements, it), partial(_products, it)) for op, it in _IS_TRANSPOSED.items()}
COSTS = {op: partial(_cost, it) for op, it in _IS_TRANSPOSED.items()}
GUARDS = {op: partial(_guard, it) for op, it in _IS_TRANSPOSED.items()}
