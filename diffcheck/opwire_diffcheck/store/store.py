"""Reads and writes runs, so that nothing else needs SQL."""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import sqlalchemy as sa

from opwire_diffcheck.packing import pack, unpack
from opwire_diffcheck.records import Cell, Example, Finding, Run, Status, Verdict
from opwire_diffcheck.store import schema
from opwire_diffcheck.store.database import DEFAULT_URL, StoreError, first_line, open_database

_ABANDONED_AFTER = timedelta(seconds=30)
"""A running check gives a sign of life every second or so."""
_LARGEST_ID = 2**31 - 1
_FINDING_COLUMNS = [schema.findings.c[field.name] for field in fields(Finding)]


class Store:
    """One database, created or migrated on opening. Threads may share it."""

    def __init__(self, url: str = DEFAULT_URL) -> None:
        self._engine = open_database(url)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self, limit: int | None = None, offset: int = 0) -> list[Run]:
        """Newest first."""
        query = schema.runs.select().order_by(schema.runs.c.id.desc()).limit(limit).offset(offset)
        return [_run(row) for row in self._rows(query)]

    def run(self, run_id: int) -> Run | None:
        rows = self._rows(schema.runs.select().where(_is_run(schema.runs.c.id, run_id)))
        return _run(rows[0]) if rows else None

    def require_run(self, run_id: int | None) -> Run:
        """That run, or for None the latest."""
        latest = self.runs(limit=1)
        if not latest:
            raise StoreError(f"the store {self._engine.url} has no runs; `opwire check` makes one")
        if run := latest[0] if run_id is None else self.run(run_id):
            return run
        raise StoreError(f"the store has no run {run_id}; its latest is {latest[0].id}")

    def cells(self, run_id: int) -> list[Cell]:
        """The cells finished so far, by family, op and dtype."""
        column = schema.cells.c
        query = schema.cells.select().where(_is_run(column.run_id, run_id))
        query = query.order_by(column.family, column.op, column.dtype, column.aspect.desc())
        return [_cell(row) for row in self._rows(query)]

    def findings(self, run_id: int, op: str | None = None, dtype: str | None = None) -> list[Finding]:
        """New ones first."""
        column = schema.findings.c
        query = sa.select(*_FINDING_COLUMNS).where(_is_run(column.run_id, run_id))
        if op is not None:
            query = query.where(column.op == op)
        if dtype is not None:
            query = query.where(column.dtype == dtype)
        return [_finding(row) for row in self._rows(query.order_by(column.known, column.id))]

    def finding(self, run_id: int, finding_id: str) -> tuple[Finding, Example] | None:
        column = schema.findings.c
        query = schema.findings.select().where(_is_run(column.run_id, run_id), column.id == finding_id)
        rows = self._rows(query)
        return (_finding(rows[0]), Example(**unpack(rows[0]["example"]))) if rows else None

    def findings_with_examples(self, run_id: int) -> list[tuple[Finding, Example]]:
        """New ones first."""
        column = schema.findings.c
        query = schema.findings.select().where(_is_run(column.run_id, run_id))
        rows = self._rows(query.order_by(column.known, column.id))
        return [(_finding(row), Example(**unpack(row["example"]))) for row in rows]

    def latest_run_with(self, finding_id: str) -> Run | None:
        column = schema.findings.c
        query = sa.select(sa.func.max(column.run_id).label("latest")).where(column.id == finding_id)
        latest = self._rows(query)[0]["latest"]
        return None if latest is None else self.run(latest)

    def start_run(
        self, target: str, suite: str, seed: int, environment: Mapping[str, Any], planned_cases: int
    ) -> int:
        now = datetime.now(UTC)
        insert = schema.runs.insert().values(
            target=target,
            suite=suite,
            seed=seed,
            environment=environment,
            status=Status.RUNNING.value,
            host=socket.gethostname(),
            pid=os.getpid(),
            started_at=now,
            updated_at=now,
            planned_cases=planned_cases,
        )
        with self._transaction() as connection:
            return int(connection.execute(insert.returning(schema.runs.c.id)).scalar_one())

    def add_results(
        self, run_id: int, cells: Sequence[Cell], findings: Sequence[tuple[Finding, Example]] = ()
    ) -> None:
        """Adds finished cells with their findings, all or nothing."""
        added = {f"{verdict}_cases": sum(cell.counts[verdict] for cell in cells) for verdict in Verdict}
        added["known_findings"] = sum(finding.known for finding, _ in findings)
        added["new_findings"] = sum(finding.is_new for finding, _ in findings)
        totals = {name: schema.runs.c[name] + number for name, number in added.items()}
        with self._transaction() as connection:
            connection.execute(_touch(run_id).values(totals))
            if cells:
                connection.execute(schema.cells.insert().values(run_id=run_id), list(map(_cell_row, cells)))
            if findings:
                rows = [_finding_row(finding, example) for finding, example in findings]
                connection.execute(schema.findings.insert().values(run_id=run_id), rows)

    def finish_run(self, run_id: int, status: Status) -> None:
        with self._transaction() as connection:
            connection.execute(_touch(run_id).values(status=status.value))

    def _rows(self, query: sa.Executable) -> Sequence[sa.RowMapping]:
        with self._transaction() as connection:
            return connection.execute(query).mappings().all()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise StoreError(f"the store {self._engine.url} failed: {first_line(error)}") from error


def _is_run(column: sa.ColumnElement[int], run_id: int) -> sa.ColumnElement[bool]:
    # Drivers raise on an integer that the column cannot hold, and an id may come from a URL.
    return column == run_id if 0 <= run_id <= _LARGEST_ID else sa.false()


def _touch(run_id: int) -> sa.Update:
    return schema.runs.update().where(schema.runs.c.id == run_id).values(updated_at=datetime.now(UTC))


def _cell_row(cell: Cell) -> dict[str, Any]:
    row = dict(vars(cell))
    return {f"{verdict}_cases": number for verdict, number in row.pop("counts").items()} | row


def _finding_row(finding: Finding, example: Example) -> dict[str, Any]:
    return vars(finding) | {"verdict": finding.verdict.value, "example": pack(vars(example))}


def _counts(row: sa.RowMapping) -> dict[Verdict, int]:
    return {verdict: row[f"{verdict}_cases"] for verdict in Verdict}


def _cell(row: sa.RowMapping) -> Cell:
    stored = {field.name: row[field.name] for field in fields(Cell) if field.name != "counts"}
    stored["unused_entries"] = tuple(map(tuple, stored["unused_entries"]))
    return Cell(counts=_counts(row), **stored)


def _finding(row: sa.RowMapping) -> Finding:
    finding = Finding(**{field.name: row[field.name] for field in fields(Finding)})
    return replace(finding, verdict=Verdict(finding.verdict))


def _run(row: sa.RowMapping) -> Run:
    status, updated_at, counts = Status(row["status"]), _utc(row["updated_at"]), _counts(row)
    if status is Status.RUNNING and _is_abandoned(row):
        status = Status.INCOMPLETE  # a killed check cannot say that it has stopped
    return Run(
        id=row["id"],
        target=row["target"],
        suite=row["suite"],
        seed=row["seed"],
        environment=row["environment"],
        status=status,
        started_at=_utc(row["started_at"]),
        updated_at=updated_at,
        planned_cases=row["planned_cases"],
        finished_cases=sum(counts.values()),
        counts=counts,
        new_findings=row["new_findings"],
        known_findings=row["known_findings"],
    )


def _is_abandoned(run: sa.RowMapping) -> bool:
    silence = datetime.now(UTC) - _utc(run["updated_at"])
    return silence > _ABANDONED_AFTER or (run["host"] == socket.gethostname() and not _exists(run["pid"]))


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _utc(moment: datetime) -> datetime:
    """SQLite drops the time zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
