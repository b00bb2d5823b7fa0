"""Where things are in a lab, and the folder and environment in which a lesson works."""

import contextlib
import os
from pathlib import Path

from labrun_lab.protocol.messages import LessonContext

HOME = Path("/home/learner")
RECORDS = HOME / ".labrun"
RUNTIME = Path("/run/labrun")  # tmpfs, so that a full home still starts
SYSTEM = Path(__file__).parent.parent / "system"
PACKAGES = Path("/opt/packages")


def working_folder(context: LessonContext) -> Path:
    """Makes the lesson's folder if need be. Where it cannot be used, gives the home."""
    folder = HOME / context.workdir
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.X_OK) and folder.is_dir() else HOME


def environment_for(context: LessonContext) -> dict[str, str]:
    environment = {**os.environ, "LABRUN_LANGUAGE": context.language}
    if context.packages:
        environment["VIRTUAL_ENV"] = str(PACKAGES / context.packages)
        environment["PATH"] = f"{PACKAGES / context.packages}/bin:{environment['PATH']}"
    return environment


def notice(context: LessonContext, name: str) -> str:
    """Gives one of the lines that the lab itself says, in the learner's language."""
    lines = (SYSTEM / "notices" / context.language).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)[name]
