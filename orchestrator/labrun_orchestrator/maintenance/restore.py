"""Bringing a backup (see `backup`) into an installation that has no accounts yet."""

import asyncio
import itertools
import time
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO

from attrs import frozen
from labrun_lab.protocol.errors import LabError
from labrun_lab.protocol.keeper_messages import ImportHome, ListHomes
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from labrun_orchestrator import transitions
from labrun_orchestrator.courses.protection import protect_stored_versions
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.labs.client import end_file
from labrun_orchestrator.labs.gateway import Gateway
from labrun_orchestrator.labs.hosts import Hosts
from labrun_orchestrator.maintenance import backup, copying
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage import tables as t
from labrun_orchestrator.storage.database import Database

_CHUNK = 256 * 1024
# The new installation's hosts, and its spare labs with their homes, stay.
_MERGED = {"hosts", "labs", "homes"}


@dataclass(frozen=True)
class Restored:
    """The outcome of a restore."""

    accounts: int
    without_home: list[str]
    """The addresses of those with a home that neither the backup nor a host has."""
    protected: list[str]
    """The courses from which something private has now been withheld."""


@frozen
class Restorer:
    """The reader of backups."""

    _database: Database
    _hosts: Hosts
    _gateway: Gateway

    def restore(
        self, stream: IO[bytes], progress: backup.Progress, *, allow_missing_homes: bool
    ) -> Restored:
        """Brings in the homes and then the database, so a failed try can be repeated."""
        with self._database.read() as session:
            _require_empty(session)
        hosts = [host for host in self._hosts.serving() if not host.draining]
        if not hosts:
            raise SetupError("No worker is ready to take the homes. Start labrun, then restore.")
        try:
            with backup.scratch_database() as (copy, path), zipfile.ZipFile(stream) as archive:
                archive.extract(backup.DATABASE, path.parent)
                with copy.read() as session:
                    schema.refuse_unknown(schema.revision(session.connection()), "The backup")
                schema.migrate(copy)
                protected = sorted({version.course for version, _ in protect_stored_versions(copy)})
                with copy.write() as session:
                    transitions.stop_everything(session.connection())
                    needed = asyncio.run(self._assign_hosts(session, hosts))
                    entries = set(archive.namelist())
                    missing = {home for home in needed if backup.home_entry(home.id) not in entries}
                    without_home = _owners(session, missing)
                if without_home and not allow_missing_homes:
                    raise SetupError(
                        f"Nothing was restored. The backup lacks homes of {len(without_home)} "
                        f"accounts, such as {without_home[0]}, and no host here has them. Restore "
                        "another backup, or add --allow-missing-homes to go without those."
                    )
                # One that the backup lacks stays missing, and is never replaced by an empty one.
                packed = [home for home in needed if home not in missing]
                for number, home in enumerate(packed, 1):
                    progress(f"home {number} of {len(packed)}")
                    with archive.open(backup.home_entry(home.id)) as entry:
                        asyncio.run(self._send(needed[home], home.id, entry))
                progress("the database")
                return Restored(_replace_database(self._database, copy), without_home, protected)
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise SetupError(f"That is not a whole labrun backup ({error}). Try another.") from None
        except LabError as error:
            raise SetupError(
                f"A host did not take its homes ({error}). Check its worker, and restore again."
            ) from None

    async def _assign_hosts(self, session: Session, hosts: list[t.Host]) -> dict[t.Home, t.Host]:
        """Gives the homes to send to each host. One that a host still has is newer, and is kept."""
        present: dict[str, t.Host] = {}
        for host in self._hosts.serving():
            session.merge(t.Host(id=host.id, name=host.name, address=host.address))
            found = await self._gateway.to_host(host).call(ListHomes())
            present |= dict.fromkeys(found.homes, host)
        session.flush()
        in_turn, needed = itertools.cycle(hosts), {}
        for lab in session.scalars(select(t.Lab)).all():
            host = present.get(lab.home_id) or next(in_turn)
            lab.host_id = host.id
            for home in session.scalars(select(t.Home).filter_by(lab_id=lab.id)).all():
                home.host_id = host.id
                is_kept = home.delete_at is None or home.delete_at > time.time()
                if home.made and is_kept and present.get(home.id) is not host:
                    needed[home] = host
        return needed

    async def _send(self, host: t.Host, home_id: str, packed: IO[bytes]) -> None:
        async with self._gateway.to_host(host).open(ImportHome(home=home_id)) as stream:
            while chunk := packed.read(_CHUNK):
                await stream.send(chunk)
            await end_file(stream)


def _require_empty(session: Session) -> None:
    if session.scalar(select(t.Account.id).limit(1)):
        raise SetupError("This installation has accounts already. Restore into an empty one.")


def _owners(session: Session, homes: set[t.Home]) -> list[str]:
    labs = {home.lab_id for home in homes}
    # A rehearsal's accounts come and go, also while a backup is made.
    people = select(t.Lab.id, t.Account.email).join(t.Account).filter_by(expires_at=None)
    owners = session.execute(people)
    return sorted(email for lab_id, email in owners if lab_id in labs)


def _replace_database(database: Database, copy: Database) -> int:
    with copy.snapshot() as source, database.write() as session:
        _require_empty(session)
        target = session.connection()
        tables = copying.copied_tables(source, target)
        own_address = session.scalar(select(t.Option.value).filter_by(name="web"))
        for table in reversed(tables):
            if table.name not in _MERGED:
                target.execute(delete(table))
        for table in tables:
            if table.name != "hosts":
                copying.copy_rows(source, target, table)
        session.execute(delete(t.Token))
        session.merge(t.Option(name="web", value=own_address or {}))
        return len(session.scalars(select(t.Account.id)).all())
