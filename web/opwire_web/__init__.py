"""The dashboard of check runs."""
