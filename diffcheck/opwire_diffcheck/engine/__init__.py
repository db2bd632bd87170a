"""Generates cases, runs them on a target, and groups what fails into findings."""
