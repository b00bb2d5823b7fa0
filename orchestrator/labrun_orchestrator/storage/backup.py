"""Backups: one zip file, which restores onto either kind of database and onto any hosts.

| Entry              | Content                                                          |
| ------------------ | ---------------------------------------------------------------- |
| `database.sqlite3` | The tables at one moment, with their schema's revision           |
| `homes/ID.tar.gz`  | A home at one moment: `home.img`, or with no quota a folder      |
"""

import asyncio
import contextlib
import os
import shutil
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
from labrun_orchestrator.labs.labs import discard
from labrun_orchestrator.settings import MB
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

DATABASE = "database.sqlite3"
_PARTIAL = ".labrun-partial-"
_NOT_COPIED = {"sessions", "tokens", "package_builds", "outbox"}

Progress = Callable[[str], None]


def home_entry(home_id: str) -> str:
    return f"homes/{home_id}.tar.gz"


def name_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"labrun-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip"


def back_up_as(core: Core, file: Path, progress: Progress) -> list[str]:
    """The file appears once it is finished, readable by its owner only."""
    for leftover in file.parent.glob(f"{_PARTIAL}*"):
        if time.time() - leftover.stat().st_mtime > 3600:
            leftover.unlink()

    def progress_if_room(step: str) -> None:
        # The homes may share this disk, and labs stop when it reaches its floor.
        needed = core.settings.disk_floor_mb + 2 * core.settings.home_mb
        if shutil.disk_usage(file.parent).free < needed * MB:
            raise OSError(f"less than {needed} MB are free in {file.parent}")
        progress(step)

    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=_PARTIAL, delete=False) as partial:
        try:
            gaps = back_up(core, partial, progress_if_room)
            partial.flush()
            os.fsync(partial.fileno())
            os.replace(partial.name, file)
        finally:
            Path(partial.name).unlink(missing_ok=True)
    return gaps


def back_up(core: Core, stream: IO[bytes], progress: Progress) -> list[str]:
    """Gives the homes that could not be copied: one dead host must not cost everybody's backup."""
    gaps = []
    with scratch_database() as (copy, path), zipfile.ZipFile(stream, "w") as archive:
        progress("the database")
        schema.migrate(copy)
        with core.database.snapshot() as source, copy.write() as session:
            for table in copied_tables():
                copy_rows(source, session.connection(), table)
            for spare in session.scalars(select(t.Lab).filter_by(account_id=None)).all():
                discard(session, spare)
            session.execute(delete(t.Home).where(t.Home.delete_at < time.time()))
            homes = session.scalars(select(t.Home).where(t.Home.made)).all()
        copy.close()
        archive.write(path, DATABASE, zipfile.ZIP_DEFLATED)
        for number, home in enumerate(homes, 1):
            progress(f"home {number} of {len(homes)}")
            try:
                asyncio.run(_export(core, archive, home))
            except Declined as declined:
                if not _has_been_deleted(core, home):
                    gaps.append(
                        f"{home.id} on {core.hosts.get(home.host_id or '').name} ({declined})"
                    )
    if not gaps:
        core.database.set_option("backup", {"at": time.time()})
    return gaps


@contextlib.contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    with tempfile.TemporaryDirectory(prefix="labrun-backup-") as folder:
        path = Path(folder) / DATABASE
        database = Database(URL.create("sqlite", database=str(path)))
        try:
            yield database, path
        finally:
            database.close()


def copied_tables() -> list[Table]:
    return [table for table in t.Table.metadata.sorted_tables if table.name not in _NOT_COPIED]


def copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """Serial numbers are given anew, in the same order, so no sequence falls behind them."""
    columns = [column for column in table.columns if column.name != "number"]
    query = select(*columns).order_by(*table.primary_key)
    for rows in source.execute(query.execution_options(yield_per=50)).mappings().partitions():
        target.execute(insert(table), [dict(row) for row in rows])


async def _export(core: Core, archive: zipfile.ZipFile, home: t.Home) -> None:
    address = core.hosts.get(home.host_id or "").address
    async with core.gateway.open(address, "export", home=home.id, lab=home.lab_id) as stream:
        first = await stream.receive() or b""
        with archive.open(home_entry(home.id), "w", force_zip64=True) as entry:
            entry.write(first)
            try:
                async for chunk in stream:
                    entry.write(chunk)
            except Declined as declined:  # Half an entry cannot be taken back.
                raise OSError(f"the copy of home {home.id} broke off ({declined})") from None


def _has_been_deleted(core: Core, home: t.Home) -> bool:
    with core.database.read() as session:
        now = session.get(t.Home, home.id)
    return now is None or (now.delete_at is not None and now.delete_at < time.time())
