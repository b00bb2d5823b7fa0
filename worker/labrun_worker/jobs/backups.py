"""Backups by the clock, with `LABRUN_BACKUP_HOURS`."""

import asyncio
import os
import time
from pathlib import Path

import structlog
from attrs import frozen
from labrun_orchestrator.engine.diagnosis import BACKUP_FAILED, BACKUP_INCOMPLETE, HostWarning
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.maintenance import backup
from labrun_orchestrator.maintenance.backup import Backups
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from sqlalchemy.exc import OperationalError

from labrun_worker.jobs.host_warnings import HostWarnings

_PAUSE_AFTER_FAILED_BACKUP = 15 * 60

log = structlog.get_logger()


@frozen
class ScheduledBackups:
    """The job that makes a backup when one is due, and deletes the oldest."""

    _settings: Settings
    _database: Database
    _backups: Backups
    _warnings: HostWarnings

    async def back_up(self) -> None:
        try:
            await asyncio.to_thread(self._back_up_if_due)
        except (OSError, OperationalError, SetupError) as error:
            cause = backup.cause_of(error)
            self._warnings.update("backup", [HostWarning(BACKUP_FAILED, {"cause": cause})])
            await asyncio.sleep(_PAUSE_AFTER_FAILED_BACKUP)

    def _back_up_if_due(self) -> None:
        settings = self._settings
        # An installation that waits for a restore must not rotate out the backups that it needs.
        if settings.backup_hours is None or not backup.has_accounts(self._database):
            return
        folder = settings.backup_dir or settings.data_dir / "backups"
        # By the folder, not the database: a backup made by hand may have gone elsewhere.
        newest = max(folder.glob("labrun-*.zip"), key=os.path.getmtime, default=None)
        if newest is None or time.time() - os.path.getmtime(newest) > settings.backup_hours * 3600:
            newest = self._back_up_into(folder)
        lacks_homes = newest.name.endswith(backup.INCOMPLETE)
        self._warnings.update("backup", [HostWarning(BACKUP_INCOMPLETE)] if lacks_homes else [])

    def _back_up_into(self, folder: Path) -> Path:
        file, gaps = self._backups.save_as(backup.name_in(folder), lambda _: None)
        if gaps:
            log.error("the backup lacks some homes", homes=gaps[:20])
        # Counted apart, since the last whole ones may be all that is left of a dead host's homes.
        for kind in ("labrun-*[0-9].zip", f"labrun-*{backup.INCOMPLETE}"):
            for old in sorted(folder.glob(kind))[: -self._settings.keep_backups]:
                old.unlink()
        return file
