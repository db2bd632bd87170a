"""Runs, cells and findings, in any database that SQLAlchemy speaks to."""

from opwire_diffcheck.records import Cell, Example, Finding, Run, Status, Verdict
from opwire_diffcheck.store.database import DEFAULT_URL, StoreError
from opwire_diffcheck.store.store import Store

__all__ = ["DEFAULT_URL", "Cell", "Example", "Finding", "Run", "Status", "Store", "StoreError", "Verdict"]
