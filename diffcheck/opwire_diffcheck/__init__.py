"""Compares a tensor backend with independent NumPy references."""
