import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from opwire_diffcheck.store import Cell, Example, Finding, Status, Store, StoreError, Verdict, schema
from opwire_diffcheck.store.database import open_database

COUNTS = dict.fromkeys(Verdict, 0) | {Verdict.PASS: 7, Verdict.MISMATCH: 2}
CELL = Cell("arithmetic", "pow", "float32", COUNTS, known_cases=0, worst_ulp=0.5)
FINDING = Finding("pow-float32-nan", "pow", "float32", Verdict.MISMATCH, "nan", "NaN", False, None, 2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "runs.db"


@pytest.fixture
def store(path):
    with Store(f"sqlite:///{path}") as store:
        yield store


def start(store):
    return store.start_run("python:kernels", "quick", 2**63 - 1, {"numpy": "2.4"}, planned_cases=20)


def test_a_run_can_be_read_while_it_is_written(store, path):
    run_id = start(store)
    with Store(f"sqlite:///{path}") as reader:
        assert reader.run(run_id).finished_cases == 0
        store.add_results(run_id, [CELL], [(FINDING, Example({}))])
        run = reader.run(run_id)
        assert (run.status, run.finished_cases, run.planned_cases) == (Status.RUNNING, 9, 20)
        assert (run.counts, run.new_findings, run.known_findings) == (COUNTS, 1, 0)
        assert (run.seed, run.environment) == (2**63 - 1, {"numpy": "2.4"})
        assert reader.cells(run_id) == [CELL]
        assert reader.findings(run_id, op="pow", dtype="float32") == [FINDING]
        assert reader.findings(run_id, op="add") == []
        store.finish_run(run_id, Status.COMPLETE)
        assert reader.run(run_id).status is Status.COMPLETE


def test_runs_come_newest_first(store):
    first, second, third = start(store), start(store), start(store)
    assert [run.id for run in store.runs()] == [third, second, first]
    assert [run.id for run in store.runs(limit=1, offset=1)] == [second]


@pytest.mark.parametrize("run_id", [5, -1, 10**30])
def test_an_unknown_id_finds_nothing(store, run_id):
    assert store.run(run_id) is None
    assert store.finding(run_id, "x") is None
    assert store.cells(run_id) == store.findings(run_id) == []


def test_an_example_keeps_its_bits_and_strides(store):
    values = np.array([[np.nan, -0.0, np.inf], [1e-40, 1, 2]], ml_dtypes.bfloat16).T[::2]
    kwargs = {"index": (..., slice(None, 2, -1), None), "dtype": values.dtype, "big": 2**70, "z": 1j}
    run_id = start(store)
    store.add_results(run_id, [CELL], [(FINDING, Example({"input": values, "x": -0.0}, kwargs, 1, values))])
    finding, example = store.finding(run_id, FINDING.id)
    assert (finding, example.kwargs, example.output) == (FINDING, kwargs, 1)
    assert repr(example.args["x"]) == "-0.0"
    for array in example.args["input"], example.expected:
        assert (array.dtype, array.strides) == (values.dtype, values.strides)
        assert array.tobytes() == values.tobytes()


def test_a_run_that_fell_silent_reads_as_incomplete(store, path):
    run_id = start(store)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE runs SET updated_at = '2001-01-01 00:00:00'")
    assert store.run(run_id).status is Status.INCOMPLETE


def test_the_migrations_build_the_schema(path):
    engine = open_database(f"sqlite:///{path}")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    engine.dispose()


def test_a_store_from_a_later_release_is_refused(store, path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="has format 9999"):
        Store(f"sqlite:///{path}")


def test_several_processes_can_create_one_store(path):
    script = "import sys; from opwire_diffcheck.store import Store; input(); Store(sys.argv[1])"
    command = [sys.executable, "-c", script, f"sqlite:///{path}"]
    children = [subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(3)]
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.close()
    assert [child.wait() for child in children] == [0, 0, 0]


@pytest.mark.parametrize("url", ["runs.db", "nosuchdb://", "sqlite:////dev/null/runs.db"])
def test_a_bad_url_gets_one_line(url):
    with pytest.raises(StoreError) as raised:
        Store(url)
    assert "\n" not in str(raised.value)


def test_a_fault_of_the_harness_is_not_a_new_finding(store):
    run_id = start(store)
    store.add_results(run_id, [CELL], [(replace(FINDING, verdict=Verdict.ERROR), Example({}))])
    assert (store.run(run_id).new_findings, len(store.findings(run_id))) == (0, 1)
