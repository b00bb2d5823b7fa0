"""Changing an installation's schema, with a copy of its database kept beforehand.

A copy is a SQLite file that is named for its schema, whichever kind the database is.
"""

import os
import shutil
import time
from pathlib import Path

import structlog
from sqlalchemy import Connection, delete, insert, select, text
from sqlalchemy.exc import OperationalError

from labrun_orchestrator import installation, transitions
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.maintenance import copying
from labrun_orchestrator.settings import DAY
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Table

KEEP_COPIES = 3
KEEP_COPIES_FOR = 30 * DAY
"""They hold password hashes, and the work of accounts that have been deleted since."""
_LOCK_ATTEMPTS = 100
_OUR_TABLES = {*Table.metadata.tables, "alembic_version"}  # Others may share the database.

log = structlog.get_logger()


def upgrade(database: Database, data_dir: Path) -> Path | None:
    """Brings the database to this release's schema. Gives the copy, if it had an earlier one."""
    with database.altering() as connection:
        schema.lock_for_migration(connection)
        is_earlier = schema.revision(connection) not in (None, schema.head())
        copy = _keep_copy(connection, data_dir) if is_earlier else None
        schema.upgrade(connection)
    if copy:
        try:
            database.compact()
        except OperationalError as error:
            log.warning("the database could not be compacted", error=str(error.orig))
    return copy


def downgrade(database: Database, data_dir: Path, copy: Path) -> Path:
    """Replaces the database by a copy, and gives the copy that it has kept of it in turn.

    Homes are files, which do not go back. So which home is whose stays as it is now.
    """
    with (
        copying.sqlite_file(copy) as earlier,
        earlier.snapshot() as source,
        database.altering() as connection,
    ):
        schema.lock_for_migration(connection)
        kept = _keep_copy(connection, data_dir)
        for table in reversed(copying.tables_in(connection, _OUR_TABLES)):
            table.drop(connection)
        copying.copy_database(source, connection)
        with copying.sqlite_file(kept) as later, later.snapshot() as present:
            _take_labs_from(present, connection)
        transitions.stop_everything(connection)
    return kept


def copy_before(database: Database, data_dir: Path) -> Path:
    """The copy from before the last upgrade."""
    with database.read() as session:
        present = schema.revision(session.connection())
    earlier = [copy for copy in _copies(data_dir) if copy.name < _name(present)]
    if not earlier:
        raise SetupError(
            f"{data_dir / installation.DATABASE_COPIES} has no copy from before an upgrade. "
            "Restore a backup with the earlier labrun instead."
        )
    return max(earlier)


def remove_old_copies(data_dir: Path) -> None:
    newest_first = sorted(_copies(data_dir), key=lambda copy: -copy.stat().st_mtime)
    for position, copy in enumerate(newest_first):
        if position >= KEEP_COPIES or time.time() - copy.stat().st_mtime > KEEP_COPIES_FOR:
            copy.unlink()


def _take_labs_from(present: Connection, target: Connection) -> None:
    """Copies labs and homes. Those of accounts that `target` lacks stay on their hosts unowned."""
    names = ("hosts", "homes", "labs", "lab_events")
    earlier = copying.tables_in(target, names)
    for table in reversed(earlier):
        target.execute(delete(table))
    rows = {
        table.name: present.execute(select(table)).mappings().all()
        for table in copying.tables_in(present, names[:-1])
    }
    accounts = set(target.scalars(select(Account.id)))
    ownerless = {lab["id"] for lab in rows["labs"] if lab["account_id"] not in accounts}
    for table in earlier:
        # A column that has gone since is empty, or zero.
        gone = {c.name: None if c.nullable else c.type.python_type() for c in table.c}
        for row in rows.get(table.name, []):
            if row.get("lab_id", row["id"]) not in ownerless:
                values = {name: row.get(name, gone[name]) for name in gone}
                target.execute(insert(table), values)


def _name(revision: str | None) -> str:
    return f"schema-{revision}.sqlite3"


def _copies(data_dir: Path) -> list[Path]:
    return list((data_dir / installation.DATABASE_COPIES).glob(_name("*")))


def _keep_copy(connection: Connection, data_dir: Path) -> Path:
    _lock_tables(connection)
    folder = data_dir / installation.DATABASE_COPIES
    file = folder / _name(schema.revision(connection))
    scratch = folder / "unfinished"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        (partial := scratch / file.name).touch(mode=0o600)
        with copying.sqlite_file(partial) as copy, copy.altering() as target:
            copying.copy_database(connection, target)
        os.replace(partial, file)
    except (OSError, OperationalError) as error:
        cause = error.orig if isinstance(error, OperationalError) else error.strerror
        raise SetupError(
            f"The database was left as it was, since no copy of it could be kept in {folder} "
            f"({cause}). Mend that, and try again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    remove_old_copies(data_dir)
    return file


def _lock_tables(connection: Connection) -> None:
    """Keeps out an earlier release that still runs, so that the copy misses none of its writes."""
    if connection.dialect.name != "postgresql":
        return  # SQLite's write transaction is a lock already.
    names = ", ".join(table.name for table in copying.tables_in(connection, _OUR_TABLES))
    for _ in range(_LOCK_ATTEMPTS):
        try:
            with connection.begin_nested():
                # Letting go within PostgreSQL's deadlock timeout keeps a deadlock from ending us.
                connection.execute(text("SET LOCAL lock_timeout = '500ms'"))
                connection.execute(text(f"LOCK TABLE {names}"))
                connection.execute(text("SET LOCAL lock_timeout = DEFAULT"))
            return
        except OperationalError as error:
            if error.connection_invalidated:
                raise
    raise SetupError(
        "The database was left as it was, since another process keeps using it. "
        "Stop every web process and worker, and try again."
    )
