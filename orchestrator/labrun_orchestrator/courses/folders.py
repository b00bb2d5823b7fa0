"""The courses that an installation loads from folders each time it starts."""

from collections.abc import Iterable
from pathlib import Path

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.lessons.course import is_course

SAMPLES = Path(__file__).parent.parent / "samples"
_LOADED = "loaded_courses"


def courses_in(folder: Path, name: str | None = None) -> dict[str, Path]:
    """By name. A folder that is itself a course counts as that one course, called `name`."""
    if not folder.is_dir():
        raise SetupError(f"LABRUN_COURSES names {folder}, which is not a folder. Correct it.")
    if is_course(folder):
        return {name or folder.resolve().name: folder}
    inside = (each for each in sorted(folder.iterdir()) if each.is_dir())
    return {each.name: each for each in inside if not each.name.startswith((".", "_"))}


def load(core: Core, name: str, folder: Path) -> StoredCourse:
    """Publishes what has changed since the last load. Otherwise an administrator's choice stands."""
    course = core.library.add(folder, name=name, publish=False)
    loaded = core.database.option(_LOADED)
    if loaded.get(name) != course.version.id:
        core.library.publish(name, course.version.id)
        core.database.set_option(_LOADED, loaded | {name: course.version.id})
    return course


def withdraw_others(core: Core, names: Iterable[str]) -> None:
    """Takes off the site what an earlier start loaded and this one does not, such as the samples."""
    loaded = core.database.option(_LOADED)
    published = {version.id for version, is_published in core.library.versions() if is_published}
    for name in set(loaded) - set(names):
        if loaded.pop(name) in published:
            core.library.remove(name)
    core.database.set_option(_LOADED, loaded)
