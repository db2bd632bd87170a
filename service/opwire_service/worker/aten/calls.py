"""Runs an `Aten` command, and keeps its results."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwire.wire.errors import RefusedError, WireError
from opwire.wire.messages import Aten, Layout
from opwire_service.worker.aten import views
from opwire_service.worker.aten.checks import checks_for
from opwire_service.worker.aten.overloads import Overload, overload_named
from opwire_service.worker.guards import Arguments, tensors_in
from opwire_service.worker.runner import Runner


class AtenCalls:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._checks: dict[Overload, list[Callable[[Arguments], None]]] = {}

    def run(self, command: Aten) -> Sequence[Layout | bool | None]:
        runner, overload = self._runner, overload_named(command.op)
        args = overload.read(command.args, runner)
        for layout in filter(None, command.layouts or ()):
            views.check_layout(layout, runner.device, runner.config)
        if overload not in self._checks:
            self._checks[overload] = checks_for(overload, runner.config)
        for check in self._checks[overload]:
            check(args)
        results = _apply(overload, args)

        layouts: Sequence[Any] | None = command.layouts
        if layouts is None:
            layouts = [views.layout_of(it) if type(it) is torch.Tensor else it for it in results]
            for layout in layouts:
                if type(layout) is Layout:
                    views.check_layout(layout, runner.device, runner.config)
        if len(layouts) != len(results):
            raise WireError(f"aten::{overload.name} gave {len(results)} results, not {len(layouts)}")
        taken = {it.untyped_storage()._cdata for it in tensors_in(args)} if results else set()
        for handle, (result, layout) in enumerate(zip(results, layouts, strict=True), command.result):
            if type(layout) is not Layout:
                continue
            if type(result) is not torch.Tensor:
                raise RuntimeError(f"aten::{overload.name} gave no tensor where the client foresaw one")
            runner.held[handle] = views.laid_out(result, layout, taken)
        return layouts


def _apply(overload: Overload, args: Arguments) -> list[Any]:
    """Gives the results that are not arguments, with a list of them spread out."""
    targets = [(it, it.shape) for name in overload.written for it in tensors_in(args.get(name))]
    sizes = [it.untyped_storage().nbytes() for it, _ in targets]
    try:
        returned = overload.apply(args)
    finally:
        resized = [place for place, (it, shape) in enumerate(targets) if it.shape != shape]
        for place in resized:
            # What it grew by may be unwritten.
            targets[place][0].untyped_storage().resize_(sizes[place])
    if resized:
        raise RefusedError(f"aten::{overload.name} would resize the tensor that it writes into")
    if type(returned) is list:
        return returned
    returned = returned if type(returned) is tuple else (returned,)
    return [returned[place] for place in overload.fresh]
