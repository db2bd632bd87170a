"""Finds the checks: those built in, and those that installed packages add."""

import importlib
import pkgutil
from importlib.metadata import entry_points

from opwire_diffcheck import checks
from opwire_diffcheck.checks import Check
from opwire_diffcheck.errors import CheckError

ENTRY_POINT_GROUP = "opwire.checks"


def all_checks() -> dict[str, Check]:
    """By op name."""
    found = built_in_checks()
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        source = f"the entry point {entry.name} = {entry.value} in {ENTRY_POINT_GROUP}"
        try:
            check = entry.load()
        except Exception as error:
            raise CheckError(f"{source} does not load: {error!r}") from error
        if not isinstance(check, Check) or check.op != entry.name:
            raise CheckError(f"{source} must be a check of the op {entry.name}, made with @check")
        if entry.name in found:
            raise CheckError(f"{source} names an op that already has a check")
        found[entry.name] = check
    return found


def built_in_checks() -> dict[str, Check]:
    names = [module.name for module in pkgutil.iter_modules(checks.__path__) if not module.ispkg]
    families = [importlib.import_module(f"{checks.__name__}.{name}") for name in names]
    return {it.op: it for family in families for it in vars(family).values() if isinstance(it, Check)}
