"""What the ops of a family need of the worker, beyond torch's function of their name. Most need nothing.

A family's module, if it has one, may hold these tables. An in-place form has its op's line in all but the
first, unless it has its own.

KERNELS     what runs in place of torch's function
SIZES       a `sizes.Rule`, by which a result that would pass a limit is refused before it is made
USUAL_SIZE  the rule for the family's other ops. Without a rule, the cap on memory stops a result
COSTS       refuses work or scratch memory beyond the limits; asked only if a call is not plainly small
GUARDS      refuses arguments on which torch would crash, hang or show stale memory; asked on every call
BAD_VALUES  finds a bad index or probability before a partial write, or an assertion on a GPU
"""

import functools
import importlib
import pkgutil
from types import ModuleType
from typing import Any, Literal

from opwire.ops._op import Op

Table = Literal["KERNELS", "SIZES", "COSTS", "GUARDS", "BAD_VALUES"]


@functools.cache
def modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}


def declared(op: Op, name: str, default: Any = None) -> Any:
    return getattr(modules().get(op.family.removeprefix("_")), name, default)


def line_for(op: Op, table: Table) -> Any:
    """None if the op has none."""
    lines = declared(op, table, {})
    return lines.get(op.name) or (None if table == "KERNELS" else lines.get(op.name.removesuffix("_")))
