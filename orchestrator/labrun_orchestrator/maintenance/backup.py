"""Backups: one zip file, which restores onto either kind of database and onto any hosts.

| Entry              | Content                                                          |
| ------------------ | ---------------------------------------------------------------- |
| `database.sqlite3` | The tables at one moment, with their schema's revision           |
| `homes/ID.tar.gz`  | A home at one moment: `home.img`, or with no quota a folder      |
"""

import asyncio
import contextlib
import itertools
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from attrs import frozen
from labrun_lab.protocol.errors import Code, LabError
from labrun_lab.protocol.keeper_messages import ExportHome
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from labrun_orchestrator import transitions
from labrun_orchestrator.labs.gateway import Gateway
from labrun_orchestrator.labs.hosts import Hosts
from labrun_orchestrator.maintenance import copying
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

DATABASE = "database.sqlite3"
INCOMPLETE = ".incomplete.zip"
_PARTIAL = ".labrun-partial-"

Progress = Callable[[str], None]


def cause_of(failure: Exception) -> str:
    return str(failure.orig if isinstance(failure, OperationalError) else failure)


def home_entry(home_id: str) -> str:
    return f"homes/{home_id}.tar.gz"


def name_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"labrun-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip"


@frozen
class Backups:
    """The writer of backups."""

    _settings: Settings
    _database: Database
    _hosts: Hosts
    _gateway: Gateway

    def save_as(self, file: Path, progress: Progress) -> tuple[Path, list[str]]:
        """Writes a private file, which appears once it is finished. Gives it, and its gaps.

        One with gaps gets a name of its own, so that it never replaces a better one.
        """
        for leftover in file.parent.glob(f"{_PARTIAL}*"):
            if time.time() - leftover.stat().st_mtime > 3600:
                leftover.unlink()

        def progress_if_room(step: str) -> None:
            # The homes may share this disk, and labs stop when it reaches its floor.
            needed = self._settings.disk_floor_mb + 2 * self._settings.home_mb
            if shutil.disk_usage(file.parent).free < needed * MB:
                raise OSError(f"less than {needed} MB are free in {file.parent}")
            progress(step)

        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=_PARTIAL, delete=False) as partial:
            try:
                gaps = self.write(partial, progress_if_room)
                partial.flush()
                os.fsync(partial.fileno())
                file = _name_if_incomplete(file) if gaps else file
                os.replace(partial.name, file)
            finally:
                Path(partial.name).unlink(missing_ok=True)
        return file, gaps

    def write(self, stream: IO[bytes], progress: Progress) -> list[str]:
        """Writes a backup, and gives the homes that it lacks, such as those of a dead host."""
        gaps = []
        with scratch_database() as (copy, path), zipfile.ZipFile(stream, "w") as archive:
            progress("the database")
            with self._database.snapshot() as source, copy.altering() as target:
                copying.copy_database(source, target)
            homes = copy.scalars(select(t.Home).where(t.Home.made))
            for number, home in enumerate(homes, 1):
                progress(f"home {number} of {len(homes)}")
                try:
                    asyncio.run(self._export(archive, home))
                except LabError as error:
                    # One that was set aside because it is lost would spoil every backup for a week.
                    is_given_up = home.delete_at is not None and error.code == Code.HOME_MISSING
                    if is_given_up or self._has_been_deleted(home):
                        _record_deletion(copy, home)
                    else:
                        host = self._hosts.get(home.host_id or "")
                        gaps.append(f"{home.id} on {host.name} ({error})")
            copy.close()
            # Last, so that a backup which broke off cannot pass for a whole one.
            archive.write(path, DATABASE, zipfile.ZIP_DEFLATED)
        if not gaps:
            self._database.set_option("backup", {"at": time.time()})
        return gaps

    async def _export(self, archive: zipfile.ZipFile, home: t.Home) -> None:
        host = self._gateway.to_host(self._hosts.get(home.host_id or ""), home.lab_id)
        async with host.open(ExportHome(home=home.id)) as stream:
            first = await stream.receive()
            with archive.open(home_entry(home.id), "w", force_zip64=True) as entry:
                entry.write(first)
                try:
                    async for chunk in stream:
                        entry.write(chunk)
                except LabError as error:  # Half an entry cannot be taken back.
                    raise OSError(f"the copy of home {home.id} broke off ({error})") from None

    def _has_been_deleted(self, home: t.Home) -> bool:
        with self._database.read() as session:
            now = session.get(t.Home, home.id)
        return now is None or (now.delete_at is not None and now.delete_at < time.time())


def has_accounts(database: Database) -> bool:
    return database.scalar(select(t.Account.id).limit(1)) is not None


@contextlib.contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    with (
        tempfile.TemporaryDirectory(prefix="labrun-backup-") as folder,
        copying.sqlite_file(path := Path(folder) / DATABASE) as database,
    ):
        yield database, path


def _name_if_incomplete(file: Path) -> Path:
    stems = itertools.chain([file.stem], (f"{file.stem}-{n}" for n in itertools.count(2)))
    names = (file.with_name(stem + INCOMPLETE) for stem in stems)
    return next(name for name in names if not name.exists())


def _record_deletion(copy: Database, home: t.Home) -> None:
    """Marks a home as deleted in the copy, or a restore would miss it."""
    with copy.write() as session:
        if lab := session.scalar(select(t.Lab).filter_by(home_id=home.id)):
            transitions.delete_lab(session, lab)
        session.get_one(t.Home, home.id).delete_at = 0
