"""A course's requirements, built once per host into a volume that labs mount read-only."""

import asyncio
import collections
import time

import structlog
from docker.errors import APIError
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import requirements_digest
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.storage.tables import PackageBuild, new_id

from labrun_worker.patience import Background, patiently

_BUILD_SECONDS = 30 * 60
_LOG_LINES = 40

log = structlog.get_logger()


class Packages:
    def __init__(self, core: Core, engine: Engine, image: str) -> None:
        self._core = core
        self._engine = engine
        self._image = image
        self._host_id = core.installation.host_id
        # An environment lies over the image's own packages, so a new image needs a new one.
        self._image_id = engine.api.inspect_image(image)["Id"].removeprefix("sha256:")[:12]
        self._builds: dict[str, asyncio.Task[bool]] = {}
        self._background = Background()
        self._one_at_a_time = asyncio.Lock()

    async def environment(self, requirements: str | None) -> str | None:
        """Its name, once it is built. None where the image alone must do."""
        if not requirements:
            return None
        built = await asyncio.shield(self._build_once(requirements))
        return self._name(requirements) if built else None

    async def build_wanted(self) -> None:
        """For the published courses. Deleting a failed build's row asks for another try."""
        for course in await asyncio.to_thread(self._core.catalogue.courses, signed_in=True):
            if requirements := course.version.requirements:
                builds = await asyncio.to_thread(self._core.library.builds, course.version)
                task = self._builds.get(requirements)
                if task and task.done() and all(b.host_id != self._host_id for b in builds):
                    del self._builds[requirements]
                self._build_once(requirements)

    async def remove_unused(self) -> None:
        versions = await asyncio.to_thread(self._core.library.versions)
        used = {version.requirements for version, _ in versions if version.requirements}
        async with self._one_at_a_time:
            names = [self._name(requirements) for requirements in used | set(self._builds)]
            await asyncio.to_thread(self._run, ["keep", *names], None)

    def _name(self, requirements: str) -> str:
        return f"{requirements_digest(requirements)}-{self._image_id}"

    def _build_once(self, requirements: str) -> asyncio.Task[bool]:
        if requirements not in self._builds:
            self._builds[requirements] = self._background.start(self._build(requirements))
        return self._builds[requirements]

    async def _build(self, requirements: str) -> bool:
        digest = requirements_digest(requirements)
        await patiently(self._record, digest, "building", "")
        async with self._one_at_a_time:
            return await patiently(
                self._run, ["build", self._name(requirements), requirements], digest
            )

    def _run(self, command: list[str], digest: str | None) -> bool:
        for leftover in self._engine.containers("packages"):
            self._engine.remove(leftover)
        name = self._engine.name("packages", new_id())
        network = self._core.settings.build_network if digest else "none"
        volume = self._engine.name("packages")
        lines: collections.deque[str] = collections.deque(maxlen=_LOG_LINES)
        recorded = 0.0
        try:
            build = specifications.packages(self._image, volume, command, network, _BUILD_SECONDS)
            self._engine.start(name, "packages", build)
            for chunk in self._engine.api.logs(name, stream=True, follow=True):
                lines.extend(chunk.decode(errors="replace").replace("\0", "").splitlines())
                if digest and time.monotonic() - recorded > 1:
                    recorded = time.monotonic()
                    self._record(digest, "building", "\n".join(lines))
            built: bool = self._engine.api.wait(name)["StatusCode"] == 0
        except APIError as refusal:  # Unlike an outage, this would not pass.
            built = False
            lines.append(f"ERROR: {refusal.explanation}")
        finally:
            self._engine.remove(name)
        if digest:
            self._record(digest, "built" if built else "failed", "\n".join(lines))
            if not built:
                log.error(
                    "a course's requirements.txt could not be installed", log=list(lines)[-5:]
                )
        return built

    def _record(self, digest: str, state: str, text: str) -> None:
        build = PackageBuild(host_id=self._host_id, digest=digest, state=state, log=text)
        with self._core.database.write() as session:
            session.merge(build)
