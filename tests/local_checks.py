"""Checks of plain functions in this process, which is quicker than a child."""

import numpy as np

from opwire_diffcheck.engine.plan import make_plan
from opwire_diffcheck.engine.registry import built_in_checks
from opwire_diffcheck.engine.run import run_cases, start_run
from opwire_diffcheck.engine.workers import Work
from opwire_diffcheck.packing import pack, unpack
from opwire_diffcheck.reports.report import read_report
from opwire_diffcheck.targets.protocol import Crashed, Raised, Returned, Target, Unsupported


class Functions(Target):
    runs_torch = False

    def __init__(self, **functions):
        self.name, self.functions, self.calls = "python:kernels", functions, 0

    def environment(self):
        return {"versions": {"kernels": "1.0"}}

    def call(self, op, args, kwargs):
        if op not in self.functions or "out" in kwargs:
            return Unsupported()
        self.calls += 1
        args, kwargs = unpack(pack((args, kwargs)))
        try:
            result = self.functions[op](*args, **kwargs)
        except NotImplementedError:
            return Unsupported()
        except TimeoutError:
            return Crashed("no answer within 10 s")
        except Exception as error:
            return Raised(repr(error))
        return Returned(tuple(map(np.asarray, result if isinstance(result, tuple) else [result])))


def work_for(target, seed=0, known=()):
    ops = [op for op in built_in_checks() if op in target.functions]
    return Work(make_plan(built_in_checks(), ops, ["float32"], seed=seed), target, known)


def findings_of(target, seed=0):
    """Each finding's example, by its id."""
    work = work_for(target, seed)
    results = [work.run_cell(number) for number in range(len(work.plan.cells))]
    return {finding.id: example for result in results for finding, example in result.findings}


def report_of(store, target, seed=0, known=()):
    work = work_for(target, seed, known)
    run_id = start_run(work, work.plan.count(), store)
    run_cases(run_id, work, store)
    return read_report(store, run_id)


def neg_wrong(where, by=2):
    """A `neg` that is off by a factor for some inputs."""
    return lambda input: np.where(where(input), -input * np.float32(by), -input)
