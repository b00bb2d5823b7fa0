"""What all labs on a host share."""

from collections.abc import Callable
from dataclasses import dataclass

from labrun_lab.channels import Json
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.labs.limits import Limits

from labrun_worker.keeper import Keeper
from labrun_worker.lab_rows import LabRows
from labrun_worker.link import LAB_BYTES_PER_SECOND, Link
from labrun_worker.packages import Packages
from labrun_worker.preparing import Preparer
from labrun_worker.seating import Seating


@dataclass(frozen=True)
class HostParts:
    core: Core
    engine: Engine
    keeper: Keeper
    packages: Packages
    rows: LabRows
    seating: Seating
    image: str

    def lab_specification(self, limits: Limits, home: Json) -> Json:
        packages = self.engine.name("packages")
        return specifications.lab(self.image, limits, home, packages, self.core.settings.runtime)

    async def attach(self, container: str, on_log: Callable[[str], None]) -> Link:
        return await Link.attach(self.engine, container, on_log, LAB_BYTES_PER_SECOND)

    def preparer(self, link: Link, lab_id: str | None = None) -> Preparer:
        def current(asked: StoredCourse) -> StoredCourse | None:
            return self.rows.current_course(lab_id, asked)

        return Preparer(link, self.core.catalogue, self.core.blobs, self.packages, current)
