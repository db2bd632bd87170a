"""Losses with a term for each element. Torch lays out all the terms before it reduces them."""

from opwire_service.worker import bounds, sizes

USUAL_SIZE = sizes.BROADCAST
BAD_VALUES: dict[str, bounds.BadValue] = {
    "nn.functional.binary_cross_entropy": (
        lambda args: bounds.improbable(args["input"]) or bounds.improbable(args["target"]),
        RuntimeError,
    ),
}
