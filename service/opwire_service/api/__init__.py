"""The HTTP API. This process never runs torch."""
