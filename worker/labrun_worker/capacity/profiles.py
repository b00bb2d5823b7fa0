"""How much memory each version of a lesson needs. It is measured once, and stored."""

import weakref
from dataclasses import dataclass

from labrun_orchestrator.settings import MB
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import LessonMemory, Version
from sqlalchemy import select

from labrun_worker.retry import retry_in_thread

GUESS = 512 * MB


@dataclass(eq=False)
class MemoryProfile:
    """A lesson's need for memory, as measured, or else an earlier version's, or else a guess."""

    lesson: str
    version_id: str = ""
    kernel_bytes: int = GUESS
    """What its kernel holds once the blocks have run."""
    background_bytes: int = 0
    """What its lab then holds outside kernels, where the lesson leaves programs running."""
    peak_bytes: int = 0
    """What a block takes on top of that, only while it runs."""
    observed_bytes: int = 0
    """What a quarter of its kernels hold now, which the learners' own code may raise."""
    measured_version: str | None = None
    retry_at: float = 0

    @property
    def expected_kernel_bytes(self) -> int:
        return max(self.kernel_bytes, self.observed_bytes)

    def take_figures(self, measured: LessonMemory) -> None:
        self.kernel_bytes, self.background_bytes = measured.kernel_bytes, measured.background_bytes
        self.peak_bytes, self.measured_version = measured.peak_bytes, measured.version_id


JUPYTERLAB = MemoryProfile("JupyterLab", "", 0, 250 * MB, measured_version="")
"""It is reserved for like a lesson, and beside one."""


class MemoryProfiles:
    """The stored profiles. Labs in the same lesson share one object."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_use = weakref.WeakValueDictionary[tuple[str, str], MemoryProfile]()

    async def get(self, lesson: str, version_id: str) -> MemoryProfile:
        if (profile := self._in_use.get((lesson, version_id))) is None:
            await self.reload(profile := MemoryProfile(lesson, version_id))
        return self._in_use.setdefault((lesson, version_id), profile)

    async def reload(self, profile: MemoryProfile) -> None:
        if measured := await retry_in_thread(self._find, profile):
            profile.take_figures(measured)

    async def store(self, profile: MemoryProfile, measured: LessonMemory) -> None:
        profile.take_figures(measured)
        await retry_in_thread(self._save, measured)

    def _find(self, profile: MemoryProfile) -> LessonMemory | None:
        query = select(LessonMemory).filter_by(lesson=profile.lesson).join(Version)
        own_time = select(Version.created_at).filter_by(id=profile.version_id).correlate(None)
        query = query.where(Version.created_at <= own_time.scalar_subquery())
        with self._database.read() as session:
            return session.scalar(query.order_by(Version.created_at.desc()).limit(1))

    def _save(self, measured: LessonMemory) -> None:
        with self._database.write() as session:
            if session.get(Version, measured.version_id, with_for_update=True):
                session.merge(measured)
