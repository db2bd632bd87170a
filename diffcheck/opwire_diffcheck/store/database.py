"""Opens a database and brings it to the current format."""

import sqlite3
import time
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from opwire_diffcheck.errors import CheckError

DEFAULT_URL = "sqlite:///.opwire/opwire.db"

_MIGRATIONS = Path(__file__).with_name("migrations")
_LOCK_WAIT_SECONDS = 30
_POSTGRES_MIGRATION_LOCK = int.from_bytes(b"opwire")


class StoreError(CheckError):
    """The database cannot be opened or written."""


def open_database(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise StoreError(f"the store must be a SQLAlchemy URL, such as {DEFAULT_URL}") from None
    try:
        engine = _sqlite(parsed) if parsed.get_backend_name() == "sqlite" else sa.create_engine(parsed)
        _migrate(engine)
    except (sa.exc.SQLAlchemyError, ImportError, OSError) as error:
        raise StoreError(f"cannot open the store {parsed}: {first_line(error)}") from None
    return engine


def first_line(error: Exception) -> str:
    """The driver's own words, without the SQL and the link that SQLAlchemy adds."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _sqlite(url: sa.URL) -> sa.Engine:
    if url.database in (None, "", ":memory:"):
        # Each connection to memory is a database of its own, so all threads share one.
        return sa.create_engine(url, poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(url, connect_args={"timeout": _LOCK_WAIT_SECONDS})
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")  # a dashboard reads while a check writes
            break
        except sqlite3.OperationalError as error:
            # The switch to WAL ignores the busy timeout.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _migrate(engine: sa.Engine) -> None:
    """The Alembic revision is the store's format version."""
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    formats = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with engine.begin() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
        if current == formats[0]:
            return
        if current is not None and current not in formats:
            raise StoreError(
                f"the store {engine.url} has format {current}, and this opwire reads up to {formats[0]}; "
                "upgrade opwire or choose another store"
            )
        # Two processes may meet an empty store at once: the second waits, then finds nothing to do.
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif engine.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_MIGRATION_LOCK)))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
