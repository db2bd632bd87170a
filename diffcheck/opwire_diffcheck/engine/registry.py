"""Finds the checks: those built in, and those that installed packages add."""

import importlib
import pkgutil
from importlib.metadata import entry_points
from types import ModuleType

from opwire_diffcheck import checks
from opwire_diffcheck.checks import Check, gradients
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
    """An entry among the gradients is an op's check with its gradient attached, and replaces it."""
    return _checks_in(checks) | _checks_in(gradients)


def _checks_in(package: ModuleType) -> dict[str, Check]:
    names = [module.name for module in pkgutil.iter_modules(package.__path__) if not module.ispkg]
    families = [importlib.import_module(f"{package.__name__}.{name}") for name in names]
    return {it.op: it for family in families for it in vars(family).values() if isinstance(it, Check)}
