"""Chores of the whole installation. Every worker tries them, and none does harm twice."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.checker import run_course
from labrun_orchestrator.engine.diagnosis import BACKUP_FAILED, BACKUP_INCOMPLETE, HostWarning
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.storage import backup, retention, upgrades
from labrun_orchestrator.storage.tables import Version
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from labrun_worker.host_warnings import HostWarnings

_PAUSE_AFTER_FAILED_BACKUP = 15 * 60

log = structlog.get_logger()


class Schedule:
    def __init__(self, core: Core, warnings: HostWarnings) -> None:
        self._core = core
        self._warnings = warnings

    def jobs(self) -> list[tuple[float, Callable[[], Awaitable[object]]]]:
        return [
            (2, self.warm_classes),
            (2, self.check_uploads),
            (10, self.back_up),
            (60, self.end_stranded_runs),
            (300, self.forget_the_old),
        ]

    async def warm_classes(self) -> None:
        await asyncio.to_thread(self._core.classes.warm_those_due)

    async def check_uploads(self) -> None:
        await asyncio.to_thread(self._check_one)

    async def end_stranded_runs(self) -> None:
        await asyncio.to_thread(retention.end_runs_of_dead_hosts, self._core)

    async def forget_the_old(self) -> None:
        await asyncio.to_thread(retention.forget_the_old, self._core)
        await asyncio.to_thread(upgrades.remove_old_copies, self._core.settings.data_dir)

    async def back_up(self) -> None:
        try:
            await asyncio.to_thread(self._back_up_if_due)
        except (OSError, OperationalError, SetupError) as error:
            cause = backup.cause_of(error)
            self._warnings.update("backup", [HostWarning(BACKUP_FAILED, {"cause": cause})])
            await asyncio.sleep(_PAUSE_AFTER_FAILED_BACKUP)

    def _back_up_if_due(self) -> None:
        settings = self._core.settings
        # An installation that waits for a restore must not rotate out the backups that it needs.
        if settings.backup_hours is None or not backup.has_accounts(self._core.database):
            return
        folder = settings.backup_dir or settings.data_dir / "backups"
        # By the folder, not the database: a backup made by hand may have gone elsewhere.
        newest = max(folder.glob("labrun-*.zip"), key=os.path.getmtime, default=None)
        if newest is None or time.time() - os.path.getmtime(newest) > settings.backup_hours * 3600:
            newest = self._back_up_into(folder)
        lacks_homes = newest.name.endswith(backup.INCOMPLETE)
        self._warnings.update("backup", [HostWarning(BACKUP_INCOMPLETE)] if lacks_homes else [])

    def _back_up_into(self, folder: Path) -> Path:
        file, gaps = backup.back_up_as(self._core, backup.name_in(folder), lambda _: None)
        if gaps:
            log.error("the backup lacks some homes", homes=gaps[:20])
        # Counted apart, since the last whole ones may be all that is left of a dead host's homes.
        for kind in ("labrun-*[0-9].zip", f"labrun-*{backup.INCOMPLETE}"):
            for old in sorted(folder.glob(kind))[: -self._core.settings.keep_backups]:
                old.unlink()
        return file

    def _check_one(self) -> None:
        database = self._core.database
        # No block takes this long, so the worker that was checking has gone.
        silent = Version.check_seen_at < time.time() - 2 * self._core.settings.run_seconds
        due = (Version.check_state == "wanted") | (Version.check_state == "running") & silent
        with database.read() as session:
            version_id = session.scalar(select(Version.id).where(due))
        this = update(Version).filter_by(id=version_id)
        claim = this.where(due).values(check_state="running", check_seen_at=time.time())
        if version_id is None or not database.change(claim):
            return

        def still_at_it(_: str) -> None:
            database.change(this.values(check_seen_at=time.time()))

        found = run_course(self._core, self._core.catalogue.version(version_id), still_at_it)
        findings = [problem.model_dump() for problem in found]
        database.change(this.values(check_state="done", findings=findings))
