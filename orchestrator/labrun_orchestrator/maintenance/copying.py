"""Copying the tables between a database of either kind and a SQLite file, at any schema."""

import contextlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, Table, delete, insert, inspect, select, update

from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

_NOT_COPIED = {"alembic_version", "sessions", "tokens", "package_builds", "outbox"}


@contextlib.contextmanager
def sqlite_file(path: Path) -> Iterator[Database]:
    with contextlib.closing(Database(URL.create("sqlite", database=str(path)))) as database:
        yield database


def tables_in(connection: Connection, among: Collection[str]) -> list[Table]:
    """As they are there, each after those that it refers to."""
    (found := MetaData()).reflect(connection, only=lambda name, _: name in among)
    return [table for table in found.sorted_tables if table.name in among]  # Not their parents.


def copied_tables(source: Connection, target: Connection) -> list[Table]:
    return tables_in(target, set(inspect(source).get_table_names()) - _NOT_COPIED)


def copy_database(source: Connection, target: Connection) -> None:
    """Copies into an empty `target`, which gets the schema that `source` has."""
    schema.upgrade(target, schema.revision(source) or "base")
    for table in copied_tables(source, target):
        copy_rows(source, target, table)
    # A spare's home is forgotten, not deleted: it may be a learner's when the copy is used.
    spares = select(t.Lab.id).filter_by(account_id=None)
    target.execute(update(t.Home).where(t.Home.lab_id.in_(spares)).values(delete_at=0))
    target.execute(delete(t.LabEvent).where(t.LabEvent.lab_id.in_(spares)))
    target.execute(delete(t.Lab).filter_by(account_id=None))
    target.execute(delete(t.Home).where(t.Home.delete_at < time.time()))


def copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """Copies a table. Serial numbers are given anew, so that no sequence falls behind them."""
    columns = [column for column in table.columns if column.name != "number"]
    at_once = 1 if table.name == "blobs" else 50  # In schema 0001, such a row is a whole file.
    query = select(*columns).order_by(*table.primary_key).execution_options(yield_per=at_once)
    for rows in source.execute(query).mappings().partitions():
        target.execute(insert(table), [dict(row) for row in rows])
