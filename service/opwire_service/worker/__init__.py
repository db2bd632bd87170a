"""Runs torch, in processes of its own."""
