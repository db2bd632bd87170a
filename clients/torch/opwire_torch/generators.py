"""Random number generators on the server."""

import torch

from opwire_torch.connection import Connection


def handle_of(generator: torch.Generator, server: Connection) -> int:
    raise RuntimeError(f"Expected a 'opwire' device type for generator but found '{generator.device.type}'")
