"""The opwire client."""
