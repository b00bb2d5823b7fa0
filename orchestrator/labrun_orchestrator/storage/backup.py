"""Backups: one zip file, which restores onto either kind of database and onto any hosts.

| Entry              | Content                                                          |
| ------------------ | ---------------------------------------------------------------- |
| `database.sqlite3` | The tables at one moment, with their schema's revision           |
| `homes/ID.tar.gz`  | A home at one moment: `home.img`, or with no quota a folder      |
"""

import asyncio
import contextlib
import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from labrun_lab.channels import Declined
from sqlalchemy import URL, Connection, Table, delete, insert, select

from labrun_orchestrator.core import Core
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.labs.labs import discard
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

DATABASE = "database.sqlite3"
_NOT_COPIED = {"sessions", "tokens", "package_builds"}

Progress = Callable[[str], None]


def home_entry(home_id: str) -> str:
    return f"homes/{home_id}.tar.gz"


def back_up_into(core: Core, folder: Path, progress: Progress) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return back_up_as(core, folder / f"labrun-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip", progress)


def back_up_as(core: Core, file: Path, progress: Progress) -> Path:
    """The file appears whole or not at all, readable by its owner only."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".labrun-partial-") as partial:
        back_up(core, partial, progress)
        partial.flush()
        os.fsync(partial.fileno())
        os.link(partial.name, whole := f"{partial.name}.whole")
        os.replace(whole, file)
    return file


def back_up(core: Core, stream: IO[bytes], progress: Progress) -> None:
    with scratch_database() as (copy, path), zipfile.ZipFile(stream, "w") as archive:
        progress("the database")
        schema.migrate(copy)
        with core.database.snapshot() as source, copy.write() as session:
            for table in copied_tables():
                copy_rows(source, session.connection(), table)
            for spare in session.scalars(select(t.Lab).filter_by(account_id=None)).all():
                discard(session, spare)
            session.execute(delete(t.Home).where(t.Home.delete_at < time.time()))
        with copy.write() as session:
            homes = session.execute(
                select(t.Home, t.Lab.id)
                .outerjoin(t.Lab, t.Lab.home_id == t.Home.id)
                .where(t.Home.made)
            ).all()
            for number, (home, lab_id) in enumerate(homes, 1):
                progress(f"home {number} of {len(homes)}")
                home.made = asyncio.run(_export(core, archive, home, lab_id))
        copy.engine.dispose()
        archive.write(path, DATABASE, zipfile.ZIP_DEFLATED)
    core.database.set_option("backup", {"at": time.time()})


@contextlib.contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    with tempfile.TemporaryDirectory(prefix="labrun-backup-") as folder:
        path = Path(folder) / DATABASE
        database = Database(URL.create("sqlite", database=str(path)))
        try:
            yield database, path
        finally:
            database.engine.dispose()


def copied_tables() -> list[Table]:
    return [table for table in t.Table.metadata.sorted_tables if table.name not in _NOT_COPIED]


def copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """Serial numbers are given anew, in the same order, so no sequence falls behind them."""
    columns = [column for column in table.columns if column.name != "number"]
    query = select(*columns).order_by(*table.primary_key)
    batch = 1 if table.name == "blobs" else 50
    for rows in source.execute(query.execution_options(yield_per=batch)).mappings().partitions():
        target.execute(insert(table), [dict(row) for row in rows])


async def _export(core: Core, archive: zipfile.ZipFile, home: t.Home, lab_id: str | None) -> bool:
    """False for a home whose owner has deleted it since the database was copied."""
    host = core.hosts.get(home.host_id or "")
    try:
        async with core.gateway.open(host.address, "export", home=home.id, lab=lab_id) as stream:
            first = await stream.receive() or b""
            with archive.open(home_entry(home.id), "w", force_zip64=True) as entry:
                entry.write(first)
                async for chunk in stream:
                    entry.write(chunk)
    except Declined as declined:
        with core.database.read() as session:
            now = session.get(t.Home, home.id)
        deleted = now is None or (now.delete_at is not None and now.delete_at < time.time())
        if deleted and str(declined) == "home_missing":
            return False
        raise SetupError(
            f"No backup was made: the home {home.id} could not be copied from {host.name} "
            f"({declined}). Check that its worker runs and has disk space."
        ) from None
    return True
