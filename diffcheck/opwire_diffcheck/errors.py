"""The error that ends a check."""


class CheckError(Exception):
    """The check itself cannot go on. The message is one plain line for the person who ran it."""
