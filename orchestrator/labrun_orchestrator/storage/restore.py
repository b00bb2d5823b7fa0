"""Bringing a backup (see `backup`) into an installation that has no accounts yet."""

import asyncio
import itertools
import time
import zipfile
import zlib
from typing import IO

from labrun_lab.channels import Declined
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.protection import protect_stored_versions
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.storage import backup, schema
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

_CHUNK = 256 * 1024
# The new installation's hosts, and its spare labs with their homes, stay.
_MERGED = {"hosts", "labs", "homes"}


def restore(core: Core, stream: IO[bytes], progress: backup.Progress) -> int:
    """Gives the number of accounts. The database comes last, so a failed try can be repeated."""
    with core.database.read() as session:
        _require_empty(session)
    hosts = [host for host in core.hosts.serving() if not host.draining]
    if not hosts:
        raise SetupError("No worker is ready to take the homes. Start labrun, then restore.")
    try:
        with backup.scratch_database() as (copy, path), zipfile.ZipFile(stream) as archive:
            archive.extract(backup.DATABASE, path.parent)
            with copy.read() as session:
                schema.refuse_unknown(schema.revision(session.connection()), "The backup")
            schema.migrate(copy)
            protect_stored_versions(copy)
            with copy.write() as session:
                _settle(session)
                asyncio.run(_place_homes(core, session, archive, hosts, progress))
            progress("the database")
            return _take_over(core.database, copy)
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise SetupError(f"That is not a whole labrun backup ({error}). Try another.") from None
    except Declined as declined:
        raise SetupError(
            f"A host did not take its homes ({declined}). Check its worker, and restore again."
        ) from None


def _require_empty(session: Session) -> None:
    if session.scalar(select(t.Account.id).limit(1)):
        raise SetupError("This installation has accounts already. Restore into an empty one.")


def _settle(session: Session) -> None:
    """What ran when the backup was made does not run here."""
    stopped = {"state": "stopped", "reason": None, "launch_id": None, "start_again": False}
    session.execute(update(t.Lab).values(**stopped, cpu=0, memory=0))
    ended = {"status": "interrupted", "reason": "lab_stopped", "ended_at": time.time()}
    session.execute(update(t.Run).where(t.Run.ended_at.is_(None)).values(ended))


async def _place_homes(
    core: Core,
    session: Session,
    archive: zipfile.ZipFile,
    hosts: list[t.Host],
    progress: backup.Progress,
) -> None:
    """A home that a host still has is newer than the backup's, and is kept."""
    present: dict[str, t.Host] = {}
    for host in core.hosts.serving():
        session.merge(t.Host(id=host.id, name=host.name, address=host.address))
        present |= dict.fromkeys(
            (await core.gateway.call(host.address, "list_homes"))["homes"], host
        )
    session.flush()
    in_turn, entries = itertools.cycle(hosts), set(archive.namelist())
    labs = session.scalars(select(t.Lab)).all()
    for number, lab in enumerate(labs, 1):
        progress(f"home {number} of {len(labs)}")
        host = present.get(lab.home_id) or next(in_turn)
        lab.host_id = host.id
        for home in session.scalars(select(t.Home).filter_by(lab_id=lab.id)).all():
            home.host_id = host.id
            # One that the backup lacks stays missing, and is never replaced by an empty one.
            if backup.home_entry(home.id) in entries and present.get(home.id) is not host:
                with archive.open(backup.home_entry(home.id)) as packed:
                    await _send(core, host, home.id, packed)


async def _send(core: Core, host: t.Host, home_id: str, packed: IO[bytes]) -> None:
    async with core.gateway.open(host.address, "import", home=home_id) as stream:
        while chunk := packed.read(_CHUNK):
            await stream.send(chunk)
        await stream.finish_file()


def _take_over(database: Database, copy: Database) -> int:
    with copy.snapshot() as source, database.write() as session:
        _require_empty(session)
        target, tables = session.connection(), backup.copied_tables()
        for table in reversed(tables):
            if table.name not in _MERGED:
                target.execute(delete(table))
        for table in tables:
            if table.name != "hosts":
                backup.copy_rows(source, target, table)
        session.execute(delete(t.Token))
        return len(session.scalars(select(t.Account.id)).all())
