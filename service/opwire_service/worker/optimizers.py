"""Torch's own optimisers, driven by the client."""

from typing import Any

import torch

from opwire.wire.errors import RefusedError
from opwire.wire.messages import AddParamGroup, Step
from opwire_service.worker import limits
from opwire_service.worker.runner import Runner
from opwire_service.worker.tensors import sketch

_ALGORITHMS: dict[str, Any] = {"SGD": torch.optim.SGD, "Adam": torch.optim.Adam, "AdamW": torch.optim.AdamW}


def _as_torch_takes(options: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in options.items() if name != "params"}


def add_param_group(runner: Runner, command: AddParamGroup) -> dict[str, Any]:
    group = {**_as_torch_takes(command.options), "params": runner.resolve(command.params)}
    if command.optimizer in runner.held:
        runner.lookup(command.optimizer).add_param_group(group)
    else:
        algorithm = _ALGORITHMS[command.algorithm]
        runner.held[command.optimizer] = algorithm([group], **_as_torch_takes(command.defaults))
    return _as_torch_takes(runner.held[command.optimizer].param_groups[-1])


def step(runner: Runner, command: Step) -> None:
    optimizer = runner.lookup(command.optimizer)
    for group, options in zip(optimizer.param_groups, command.options, strict=True):
        group.update(_as_torch_takes(options))
        for param in group["params"]:
            if (grad := param.grad) is not None:
                # The state, and each term of the update, is as large as a dense parameter.
                limits.check_dense_copy(param, "an optimiser's update", runner.config)
                if group.get("fused"):
                    refuse_unlike_layouts(param, {"gradient": grad, **optimizer.state.get(param, {})})
    optimizer.step()


def refuse_unlike_layouts(param: torch.Tensor, companions: dict[str, Any]) -> None:
    """A fused step walks the raw memory of a parameter, its gradient and its state, and checks nothing."""
    layout = _layout_of(param)
    expected = 1
    for stride, size in sorted(layout[0]):
        if stride != expected:
            raise RefusedError(
                f"a fused step would write to the wrong memory: parameter {sketch(param)} has gaps or "
                f"repeats, with strides {list(param.stride())}; make it contiguous, or leave out `fused`"
            )
        expected *= size
    for name, tensor in companions.items():
        if name != "step" and isinstance(tensor, torch.Tensor) and _layout_of(tensor) != layout:
            raise RefusedError(
                f"a fused step would read or write the wrong memory: parameter {sketch(param)} has strides "
                f"{list(param.stride())}, but its {name} is {sketch(tensor)} with strides "
                f"{list(tensor.stride())}; make them alike, or leave out `fused`"
            )


def _layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    steps = zip(tensor.stride(), tensor.shape, strict=True) if tensor.numel() else ()
    return [(stride, size) for stride, size in steps if size > 1], tensor.shape, tensor.dtype, tensor.device
