"""Directions of vectors, and how near two vectors are. Each op lays out its broadcast operands in full."""

from opwire_service.worker import sizes

USUAL_SIZE = sizes.BROADCAST
