"""Making a lab ready for a lesson: the course's files in the home, and its packages built."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from attrs import Factory, define
from labrun_lab.protocol.errors import ChannelClosed
from labrun_lab.protocol.messages import Deliver, Delivered, LessonContext, OfferKernel
from labrun_orchestrator.courses.catalogue import Catalogue, StoredCourse
from labrun_orchestrator.errors import Refusal
from labrun_orchestrator.learning.notebooks import kernel_for
from labrun_orchestrator.lessons.network import Network
from labrun_orchestrator.storage.blobs import Blobs
from labrun_orchestrator.storage.tables import Account

from labrun_worker.containers.contents import contents_of
from labrun_worker.containers.link import Link
from labrun_worker.containers.packages import Packages
from labrun_worker.containers.shared_data import SharedData, place_of
from labrun_worker.retry import Background, retry_in_thread

_OFFER_SECONDS = 5
_TRUSTED_SECONDS = 2
"""How long a lab that has a whole course goes without a look at whether a lesson has closed."""

Reader = Callable[[], Account | None]
"""Looks up a lab's account. A spare gets one while it runs."""


@define
class Preparer:
    """What one link's lab has been given so far.

    A learner's lab has a `reader`, and gets what that account may read now, whichever version is
    asked for. A run that was queued before a publish, or a page left open, asks for another.
    """

    _catalogue: Catalogue
    _blobs: Blobs
    _packages: Packages
    _shared: SharedData
    _link: Link
    _reader: Reader | None
    _course: StoredCourse | None = None
    _delivered: dict[str, tuple[str, frozenset[str]]] = Factory(dict)
    _trusted_until: float = 0
    _delivering: asyncio.Lock = Factory(asyncio.Lock)
    _offered: set[str] = Factory(set)
    _background: Background = Factory(Background)

    async def course(self, version_id: str) -> StoredCourse:
        """Gives a version. The last is kept, which saves most runs a trip to a thread."""
        if self._course is None or self._course.version.id != version_id:
            self._course = await retry_in_thread(self._catalogue.version, version_id)
        return self._course

    async def deliver(self, course: StoredCourse) -> StoredCourse:
        """Brings a course's files into the home, and gives the version that they are from."""
        async with self._delivering:
            if self._reader is None:
                self._course = course
            elif not self.has(course) or time.monotonic() > self._trusted_until:
                try:
                    course = await retry_in_thread(self.readable, course.name)
                    self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
                except Refusal:
                    return course
            # A home that was full gets the rest next time, when there may be room.
            if not self.has(course) and not (await self._send_files(course)).full:
                self._delivered[course.name] = course.version.id, course.closed
            return course

    async def prepare(self, course: StoredCourse, context: LessonContext) -> LessonContext:
        """Prepares one of the course's lessons, and gives the context in which it then runs."""
        course = await self.deliver(course)
        await self._shared.wait_for(course)
        return replace(context, packages=await self._environment(course))

    async def rules(self, course_name: str) -> dict[str, Network]:
        """Gives what the lab may download, by course: for one's lesson, or else for any.

        A lab may name any course that its learner may open.
        """
        if self._reader is None:
            return {self._course.name: self._course.network} if self._course else {}
        courses = await retry_in_thread(self._all_readable)
        return {it.name: it.network for it in courses if course_name in ("", it.name)}

    async def offer_kernels(self) -> None:
        """Lets JupyterLab's notebooks use their courses' packages, which a new launch does not."""

        async def offer(course: StoredCourse) -> None:
            context = LessonContext(lesson=course.name, packages=await self._environment(course))
            name, title = kernel_for(course), course.version.title
            with contextlib.suppress(ChannelClosed):
                await self._link.call(OfferKernel(context=context, name=name, title=title))

        courses = await retry_in_thread(self._all_readable)
        new = [it for it in courses if it.environment and it.version.id not in self._offered]
        self._offered |= {course.version.id for course in new}
        if offers := [self._background.start(offer(course)) for course in new]:
            await asyncio.wait(offers, timeout=_OFFER_SECONDS)  # Some may still be building.

    def has(self, course: StoredCourse) -> bool:
        """Whether all of its files have been delivered."""
        return self._delivered.get(course.name) == (course.version.id, course.closed)

    def readable(self, name: str) -> StoredCourse:
        return self._catalogue.course(name, self._reader() if self._reader else None)

    def _all_readable(self) -> list[StoredCourse]:
        return self._catalogue.courses(self._reader() if self._reader else None)

    async def _environment(self, course: StoredCourse) -> str | None:
        return await self._packages.environment(course.environment, self._link.image)

    async def _send_files(self, course: StoredCourse) -> Delivered:
        def read(names: list[str]) -> AsyncIterator[bytes]:
            return contents_of(self._blobs, [course.files[name] for name in names])

        offer = Deliver(
            record=course.name,
            files={path: file.sha256 for path, file in course.files.items()},
            sizes={path: file.size for path, file in course.files.items()},
            executables=[path for path, file in course.files.items() if file.executable],
            withdraw=True,
            links={path: place_of(file) for path, file in course.shared.items()},
        )
        return await self._link.deliver(offer, read)


NewPreparer = Callable[[Link, Reader | None], Preparer]
