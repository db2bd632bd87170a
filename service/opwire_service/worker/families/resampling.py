"""An image at another size."""

from opwire_service.worker import sizes
from opwire_service.worker.guards import Arguments
from opwire_service.worker.windows import looping, per_axis, sized


def _space(args: Arguments) -> list[int]:
    """The result's."""
    space = args["input"].shape[2:]
    if "size" in args:
        return per_axis(args["size"], len(space))
    return [
        int(n * factor) for n, factor in zip(space, per_axis(args["scale_factor"], len(space)), strict=True)
    ]


def _elements(args: Arguments) -> int:
    return sizes.count([*args["input"].shape[:2], *_space(args)])


def _steps(args: Arguments) -> int:
    """A mode that averages may visit all the input along one axis for all the output along another."""
    if args.get("mode") != "area" and not args.get("antialias"):
        return 0
    shape = args["input"].shape
    return sizes.count([*shape[:2], *map(max, shape[2:], _space(args))])


SIZES = {"nn.functional.interpolate": sized(_elements, _steps)}
COSTS = {"nn.functional.interpolate": looping(_steps, "the resizing")}
