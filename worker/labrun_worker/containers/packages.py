"""A course's requirements, built once per host into a volume that labs mount read-only."""

import asyncio
import collections
import contextlib
import time

import structlog
from attrs import Factory, define
from labrun_orchestrator.courses.catalogue import Catalogue, StoredCourse, requirements_digest
from labrun_orchestrator.courses.library import Library
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import EngineRefused
from labrun_orchestrator.engine.proxy import proxy_variables
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import PackageBuild, new_id

from labrun_worker.retry import Background, retry_in_thread

_BUILD_SECONDS = 30 * 60
_LOG_LINES = 40

log = structlog.get_logger()


@define
class Packages:
    """The virtual environments of this host's courses, over the image with the id `image`."""

    _settings: Settings
    _database: Database
    _catalogue: Catalogue
    _library: Library
    _engine: Engine
    _host_id: str
    _image: str
    _builds: dict[str, asyncio.Task[bool]] = Factory(dict)
    _background: Background = Factory(Background)
    _one_at_a_time: asyncio.Lock = Factory(asyncio.Lock)

    async def environment(self, requirements: str | None, image: str | None = None) -> str | None:
        """Gives its name, once it is built, or None where the image alone must do.

        `image` is the id of the lab's own. A lab from before an upgrade so keeps its environment,
        and with it its kernels.
        """
        if not requirements:
            return None
        image = image or self._image
        built = await asyncio.shield(self._build_once(requirements, image))
        return _name(requirements, image) if built else None

    async def are_ready(self, course: StoredCourse) -> bool:
        """Waits for a course's packages, and says whether it has all that it asks for."""
        wanted = course.version.requirements
        return not wanted or await self.environment(wanted) is not None

    async def build_wanted(self) -> None:
        """Builds for the published courses. Deleting a failed build's row asks for another try."""
        for course in await asyncio.to_thread(self._catalogue.all_published):
            if requirements := course.version.requirements:
                builds = await asyncio.to_thread(self._library.builds, course.version)
                task = self._builds.get(name := _name(requirements, self._image))
                if task and task.done() and all(b.host_id != self._host_id for b in builds):
                    del self._builds[name]
                self._build_once(requirements, self._image)

    async def remove_unused(self) -> None:
        versions = await asyncio.to_thread(self._library.versions)
        used = {_name(v.requirements, self._image) for v, _ in versions if v.requirements}
        async with self._one_at_a_time:
            used |= {name for name in self._builds if name.endswith(_short(self._image))}
            await asyncio.to_thread(self._run, self._image, ["keep", *used], None)

    def _build_once(self, requirements: str, image: str) -> asyncio.Task[bool]:
        if (name := _name(requirements, image)) not in self._builds:
            self._builds[name] = self._background.start(self._build(requirements, image))
        return self._builds[name]

    async def _build(self, requirements: str, image: str) -> bool:
        digest = requirements_digest(requirements) if image == self._image else None
        if digest:
            await retry_in_thread(self._record, digest, "building", "")
        command = ["build", _name(requirements, image), requirements]
        async with self._one_at_a_time:
            return await retry_in_thread(self._run, image, command, digest)

    def _run(self, image: str, command: list[str], digest: str | None) -> bool:
        """Runs a build container. With a `digest`, its progress and its end are recorded."""
        for leftover in self._engine.containers("packages"):
            self._remove(leftover)
        name = self._engine.name("packages", new_id())
        network = self._settings.build_network if command[0] == "build" else "none"
        volume, proxy = self._engine.name("packages"), proxy_variables(network)
        lines: collections.deque[str] = collections.deque(maxlen=_LOG_LINES)
        recorded = 0.0
        try:
            build = specifications.packages(image, volume, command, network, proxy, _BUILD_SECONDS)
            self._engine.start(name, "packages", build)
            for chunk in self._engine.output(name):
                lines.extend(chunk.replace("\0", "").splitlines())
                if digest and time.monotonic() - recorded > 1:
                    recorded = time.monotonic()
                    self._record(digest, "building", "\n".join(lines))
            built = self._engine.succeeds(name)
        except EngineRefused as refusal:  # Unlike an outage, this would not pass.
            built = False
            lines.append(f"ERROR: {refusal}")
        finally:
            self._remove(name)
        if digest:
            self._record(digest, "built" if built else "failed", "\n".join(lines))
            if not built:
                log.error(
                    "a course's requirements.txt could not be installed", log=list(lines)[-5:]
                )
        return built

    def _remove(self, container: str) -> None:
        with contextlib.suppress(EngineRefused):  # The next build tries again.
            self._engine.remove(container)

    def _record(self, digest: str, state: str, text: str) -> None:
        build = PackageBuild(host_id=self._host_id, digest=digest, state=state, log=text)
        with self._database.write() as session:
            session.merge(build)


def _name(requirements: str, image: str) -> str:
    """Names an environment. It lies over the image's packages, so a new image needs a new one."""
    return f"{requirements_digest(requirements)}-{_short(image)}"


def _short(image: str) -> str:
    return image.removeprefix("sha256:")[:12]
