"""A finding, run again or written out as code."""
