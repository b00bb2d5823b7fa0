"""Separates what nbgrader's markers enclose from what a learner may see."""

import re
import textwrap
from dataclasses import dataclass, field

CODE_STUB = "# YOUR CODE HERE\nraise NotImplementedError()"
TEXT_STUB = "YOUR ANSWER HERE"

_REGIONS = "(BEGIN|END) (SOLUTION|HIDDEN TESTS|MARK SCHEME)"
_IN_CODE = re.compile(rf"(?:^\W{{0,80}}|(?<![`#])(?<=\s)#+ *){_REGIONS}")
# Prose may talk about the markers, so there one counts only on a line of its own.
_IN_PROSE = re.compile(rf"^\W*{_REGIONS}\W*$")
_UNFINISHED = re.compile(
    r"^[ \t]*+([\w, ]++=[ \t]*|return )?(\.\.\.|_{3,})[ \t]*(#.*)?$"
    r"|^[ \t]*raise NotImplementedError\b|YOUR CODE HERE",
    re.M,
)


@dataclass
class Split:
    visible: str = ""
    solved: str = ""
    """With the solutions, without the hidden tests."""
    tests: str = ""
    """The hidden tests alone."""
    regions: set[str] = field(default_factory=set)
    unclosed: int | None = None
    """The line of a marker that never ends. All that follows it is hidden."""


def split(source: str, stub: str, *, prose: bool = False) -> Split:
    """Prose keeps its number of lines, so that problems in it are placed correctly."""
    result = Split()
    visible: list[str] = []
    solved: list[str] = []
    tests: list[str] = []
    region = None
    for number, line in enumerate(source.split("\n")):
        marker = (_IN_PROSE if prose else _IN_CODE).search(line)
        shown = [""] if prose else []
        if marker and region is None and marker[1] == "BEGIN":
            region, result.unclosed = marker[2], number
            result.regions.add(marker[2])
            if region == "SOLUTION":
                indent = line[: len(line) - len(line.lstrip())]
                shown = [indent + part for part in stub.split("\n")]
        elif marker and marker.groups() == ("END", region):
            region, result.unclosed = None, None
        elif region is None:
            shown = [line]
            solved.append(line)
        elif region == "SOLUTION":
            solved.append(line)
        elif region == "HIDDEN TESTS":
            tests.append(line)
        visible += shown
    result.visible, result.solved = "\n".join(visible), "\n".join(solved)
    result.tests = textwrap.dedent("\n".join(tests))
    return result


def leaves_work(source: str) -> bool:
    *_, before, last = ("", *map(str.lstrip, source.rstrip().split("\n")))
    # A comment straight after the printed result is a remark on it, and asks for no code.
    asks = last.startswith("#") and not before.startswith("print(")
    return not last or asks or bool(_UNFINISHED.search(source))
