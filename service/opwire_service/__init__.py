"""Runs torch ops behind a typed HTTP API."""
