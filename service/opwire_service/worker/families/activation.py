"""Activations."""

from opwire_service.worker import sizes

USUAL_SIZE = sizes.LIKE_INPUT
