"""Where, and with which packages, a lesson's shell and kernel work."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

HOME = Path("/home/learner")
RECORDS = HOME / ".labrun"
RUNTIME = Path("/run/labrun")  # tmpfs, so that a full home still starts
SYSTEM = Path(__file__).parent.parent / "system"
PACKAGES = Path("/opt/packages")


@dataclass(frozen=True)
class Place:
    lesson: str
    workdir: str
    packages: str | None
    language: str

    def folder(self) -> Path:
        folder = HOME / self.workdir
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        return folder if os.access(folder, os.X_OK) and folder.is_dir() else HOME

    def environment(self) -> dict[str, str]:
        environment = {**os.environ, "LABRUN_LANGUAGE": self.language}
        if self.packages:
            environment["VIRTUAL_ENV"] = str(PACKAGES / self.packages)
            environment["PATH"] = f"{PACKAGES / self.packages}/bin:{environment['PATH']}"
        return environment

    def notice(self, name: str) -> str:
        """One of the lines that the lab itself says, in the learner's language."""
        lines = (SYSTEM / "notices" / self.language).read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)[name]
