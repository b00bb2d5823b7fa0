"""Making a lab ready for a lesson: the course's files in the home, and its packages built."""

import asyncio
import contextlib
from collections.abc import Callable

from labrun_lab.channels import Channel, ChannelClosed, Json, ProtocolError
from labrun_orchestrator.courses.catalogue import Catalogue, StoredCourse, StoredLesson
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.learning.notebooks import kernel_name
from labrun_orchestrator.storage.blobs import PART, Blobs
from labrun_orchestrator.storage.tables import VersionFile

from labrun_worker.link import Link
from labrun_worker.packages import Packages
from labrun_worker.patience import Background, patiently

_FILES_AT_ONCE = 32
_OFFER_SECONDS = 5
_NO_LESSON: Json = {"lesson": "", "workdir": "", "packages": None, "language": "en"}


class Preparer:
    """For one launch. `current` says which version's files it should have, if one is asked for."""

    def __init__(
        self,
        link: Link,
        catalogue: Catalogue,
        blobs: Blobs,
        packages: Packages,
        current: Callable[[StoredCourse], StoredCourse | None],
    ) -> None:
        self._link = link
        self._catalogue = catalogue
        self._blobs = blobs
        self._packages = packages
        self._current = current
        self._course: StoredCourse | None = None
        self._delivered: dict[str, str] = {}
        self._delivering = asyncio.Lock()
        self._offered: set[str] = set()
        self._background = Background()

    async def course(self, version_id: str) -> StoredCourse:
        """Keeps the last, which saves most runs a trip to a thread."""
        if self._course is None or self._course.version.id != version_id:
            self._course = await patiently(self._catalogue.version, version_id)
        return self._course

    async def deliver(self, asked: StoredCourse) -> StoredCourse:
        """Gives the version that the lab has then.

        A run that was queued before a publish, or a page left open, asks for an outdated one.
        """
        async with self._delivering:
            if self._delivered.get(asked.name) == asked.version.id:
                return asked
            course = await patiently(self._current, asked)
            if course and self._delivered.get(course.name) != course.version.id:
                result = await self._send_files(course)
                # A home that was full gets the rest next time, when there may be room.
                if not result.get("full"):
                    self._delivered[course.name] = course.version.id
            return course or asked

    async def place(self, lesson: StoredLesson, language: str) -> Json:
        course = await self.deliver(lesson.course)
        return {
            "lesson": lesson.id,
            "workdir": lesson.workdir,
            "packages": await self._packages.environment(
                course.version.requirements, self._link.image
            ),
            "language": language,
        }

    async def offer_kernels(self) -> None:
        """Lets JupyterLab's notebooks use their courses' packages, which a new launch does not."""

        async def offer(course: StoredCourse) -> None:
            requirements, image = course.version.requirements, self._link.image
            place = _NO_LESSON | {"packages": await self._packages.environment(requirements, image)}
            about = {"name": kernel_name(course), "title": course.version.title}
            with contextlib.suppress(ChannelClosed):
                await self._link.call("offer_kernel", place=place, **about)

        courses = await patiently(self._catalogue.courses, signed_in=True)
        new = [
            it for it in courses if it.version.requirements and it.version.id not in self._offered
        ]
        self._offered |= {course.version.id for course in new}
        if offers := [self._background.start(offer(course)) for course in new]:
            await asyncio.wait(offers, timeout=_OFFER_SECONDS)  # Some may still be building.

    async def warm(self, course_name: str | None) -> None:
        """Has a kernel wait for the first cell: of a course's lessons, or of any plain one."""
        place = _NO_LESSON
        with contextlib.suppress(NotFound):
            if course_name:
                course = await patiently(self._catalogue.course, course_name, signed_in=True)
                place = await self.place(course.lesson(next(iter(course.lessons), "")), "en")
        await self._link.call("warm", place=place)

    async def _send_files(self, course: StoredCourse) -> Json:
        unsent = dict(course.files)
        with await self._link.open(
            "deliver",
            record=course.name,
            files={path: file.sha256 for path, file in unsent.items()},
            sizes={path: file.size for path, file in unsent.items()},
            executables=[path for path, file in unsent.items() if file.executable],
            withdraw=True,
        ) as channel:
            while "want" in (message := await channel.receive_json()):
                # A lab that has run since before an upgrade asks for one name at a time.
                names = message["want"] if isinstance(message["want"], list) else [message["want"]]
                try:
                    wanted = [unsent.pop(str(name)) for name in names]
                except KeyError:
                    raise ProtocolError("asked for a file that was not offered") from None
                for start in range(0, len(wanted), _FILES_AT_ONCE):
                    await self._send_contents(channel, wanted[start : start + _FILES_AT_ONCE])
        return message

    async def _send_contents(self, channel: Channel, files: list[VersionFile]) -> None:
        """Small files share one query, and a large one is read as it is sent."""
        small = {file.sha256 for file in files if file.size <= PART}
        contents = await patiently(self._blobs.first_parts, small)
        for file in files:
            if file.size > PART:
                position = 0
                while position * PART < file.size:
                    for part in await patiently(self._blobs.parts, file.sha256, position):
                        await channel.send(part)
                        position += 1
            elif file.size:
                await channel.send(contents[file.sha256])
            await channel.send(b"")
