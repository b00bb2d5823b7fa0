"""Chores of the whole installation. Every worker tries them, and none does harm twice."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.checker import run_course
from labrun_orchestrator.storage import backup, retention
from labrun_orchestrator.storage.tables import Version
from sqlalchemy import select, update

_PAUSE_AFTER_FAILED_BACKUP = 15 * 60

log = structlog.get_logger()


class Schedule:
    def __init__(self, core: Core) -> None:
        self._core = core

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

    async def back_up(self) -> None:
        try:
            await asyncio.to_thread(self._back_up_if_due)
        except OSError as error:
            log.error("the scheduled backup failed", error=str(error))
            await asyncio.sleep(_PAUSE_AFTER_FAILED_BACKUP)

    def _back_up_if_due(self) -> None:
        settings = self._core.settings
        if settings.backup_hours is None:
            return
        folder = settings.backup_dir or settings.data_dir / "backups"
        # By the folder, not the database: a backup made by hand may have gone elsewhere.
        newest = max((file.stat().st_mtime for file in folder.glob("labrun-*.zip")), default=0)
        if time.time() - newest < settings.backup_hours * 3600:
            return
        file = backup.name_in(folder)
        if gaps := backup.back_up_as(self._core, file, lambda _: None):
            log.error("the backup lacks some homes", homes=gaps[:20])
            file.rename(file.with_suffix(".incomplete.zip"))
        # Counted apart, since the last whole ones may be all that is left of a dead host's homes.
        for kind in ("labrun-*[0-9].zip", "labrun-*.incomplete.zip"):
            for old in sorted(folder.glob(kind))[: -settings.keep_backups]:
                old.unlink()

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
