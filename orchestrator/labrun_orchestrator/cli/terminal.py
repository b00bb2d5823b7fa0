"""What the commands share: the data folder's option, and ways to talk to the operator."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from labrun_orchestrator.courses.catalogue import StoredCourse
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.lessons.model import Problem
from labrun_orchestrator.lessons.privacy.paths import HOW_TO_INCLUDE
from labrun_orchestrator.settings import load_settings
from labrun_orchestrator.startup import open_services

DataDir = Annotated[
    Path | None,
    typer.Option(help="The installation's folder.", show_default="~/.local/share/labrun"),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def connect(data_dir: Path | None) -> Services:
    return open_services(load_settings(data_dir=data_dir))


def say(text: object) -> None:
    print("\n".join(map(_printable, str(text).split("\n"))), flush=True)


def confirm(consequence: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise SetupError(f"{consequence} Add --yes to go ahead.")
    typer.confirm(f"{consequence} Go ahead?", abort=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    shown = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        shown.add_row(*(Text("" if cell is None else _printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(shown)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime("%Y-%m-%d %H:%M")


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[str], None]]:
    """One changing line at a terminal, and plain lines in a log."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda line: print(f"{title}: {_printable(line)[:200]}", file=sys.stderr, flush=True)
        return
    with console.status(Text(title)) as status:
        yield lambda line: status.update(
            Text(f"{title}: {_printable(line)}", no_wrap=True, overflow="ellipsis")
        )


def report_course(course: StoredCourse) -> None:
    count = len(course.lessons)
    say(f"Course {course.name}: {count} lesson{'' if count == 1 else 's'}")
    report_problems([Problem(**problem) for problem in course.version.problems])


def report_problems(problems: Sequence[Problem]) -> None:
    for problem in problems:
        say(f"  {problem}")
    if any(problem.severity == "withheld" for problem in problems):
        say(f"  {HOW_TO_INCLUDE}")


def _printable(text: str) -> str:
    """Replaces unprintable characters.

    Learners' and labs' text must not drive the operator's terminal.
    """
    return "".join(each if each.isprintable() else " " for each in text)
