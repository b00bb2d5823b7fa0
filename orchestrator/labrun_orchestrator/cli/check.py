"""`labrun check`"""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from labrun_orchestrator import installation
from labrun_orchestrator.cli import local
from labrun_orchestrator.cli.courses import wait_for_packages
from labrun_orchestrator.cli.terminal import progress, report_problems, say
from labrun_orchestrator.courses.library import max_course_bytes
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.lessons.course import read_course
from labrun_orchestrator.lessons.model import Problem
from labrun_orchestrator.settings import Settings, load_settings

app = typer.Typer()


@app.command()
def check(
    course_dir: Path,
    no_run: Annotated[bool, typer.Option("--no-run", help="Only read; needs no Docker.")] = False,
) -> None:
    """Read every lesson and run every block in a real lab. Exit with 1 on a fault."""
    settings = load_settings()
    course = read_course(course_dir, max_bytes=max_course_bytes(settings))
    withheld = [each for each in course.problems if each.severity == "withheld"]
    problems = [each for each in course.problems if each.severity != "withheld"]
    problems += [] if no_run else _run(settings, course_dir)
    audience = "everybody" if course.visibility == "public" else "those with an account"
    say(f"Lessons that will be published, for {audience}:" + ("" if course.lessons else " none"))
    for lesson in course.lessons:
        say(f"  {lesson.file} ({lesson.title})")
    say("Files that learners will receive:" + ("" if course.files else " none"))
    for path, content in course.files.items():
        say(f"  {path} ({len(content):,} bytes)")
    if withheld:
        say("Kept from learners:")
        report_problems(withheld)
    for problem in sorted(problems, key=lambda each: (each.file, each.line or 0)):
        say(problem)
    errors = sum(problem.severity == "error" for problem in problems)
    blocks = sum(len(lesson.blocks) for lesson in course.lessons)
    say(
        f"Lessons: {len(course.lessons)}. Blocks {'read' if no_run else 'run'}: {blocks}. "
        f"Errors: {errors}. Warnings: {len(problems) - errors}."
    )
    raise typer.Exit(1 if errors else 0)


def _run(settings: Settings, folder: Path) -> list[Problem]:
    """Runs the blocks in an installation of its own, with the operator's limits."""
    with tempfile.TemporaryDirectory(prefix="labrun-check-") as scratch:
        apart = {"data_dir": Path(scratch), "spare_labs": 0, "worker_bind": "127.0.0.1"}
        unset = dict.fromkeys(("database_url", "worker_address", "backup_hours"))
        # Inside Compose, a new container's port is out of reach. Sharing a Redis is harmless.
        shared = settings.redis_url and installation.exists(settings.data_dir)
        redis = installation.load(settings).redis_url if shared else settings.redis_url
        settings = settings.model_copy(
            update=apart | unset | {"worker_port": 0, "redis_url": redis}
        )
        installation.create(settings.data_dir)
        engine = Engine(installation.load(settings))
        try:
            with local.running(settings) as platform:
                return _check_in(platform, folder)
        finally:
            engine.remove_everything(volumes=True)


def _check_in(platform: local.Local, folder: Path) -> list[Problem]:
    hosts, library = platform.services.hosts, platform.services.library
    course = library.add(folder)
    platform.start("labrun_worker")
    platform.wait_until_ready(web=False)
    if failure := wait_for_packages(hosts, library, course):
        return [failure]
    platform.services.checks.request(course.version.id)
    shown = None
    with progress("Running") as show:
        while (version := library.versions()[0][0]).check_state != "done":
            platform.exit_if_child_exited()
            if version.check_position and version.check_position != shown:
                show(shown := version.check_position)
            time.sleep(0.1)
    return [Problem(**finding) for finding in version.findings]
