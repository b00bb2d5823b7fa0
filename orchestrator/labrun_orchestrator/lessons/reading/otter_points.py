"""An otter question's tests and points, by that tool's rules."""

import ast
import warnings
from dataclasses import dataclass
from typing import Any

from labrun_orchestrator.lessons.reading.cell import Cell
from labrun_orchestrator.lessons.reading.points import BadPoints, points_in
from labrun_orchestrator.lessons.rubric import Item, ItemTest
from labrun_orchestrator.lessons.text import mapping_at, string_at

_RUN = "__import__('labrun_lab.kernel.doctests').kernel.doctests.run"
_ROUNDING = 1e-9


@dataclass
class OtterTest:
    """A test's cell, with the settings that stood at its top."""

    cell: Cell
    hidden: bool
    settings: dict[str, Any]


def is_on(settings: dict[str, Any], name: str) -> bool:
    return string_at(settings, name).lower() in ("true", "yes", "on")


def item(
    question: dict[str, Any], tests: list[OtterTest], assignment: dict[str, Any], *, in_python: bool
) -> Item:
    name, total = string_at(question, "name"), question.get("points")
    made = Item(key=f"otter:{name}", name=name, points=0)
    if not tests:
        # otter's own summary counts a manual question without points as none.
        made.by_hand, usual = True, 0 if is_on(question, "manual") else 1
        made.points = usual if (points := points_in(total)) is None else points
        return made
    uses_doctests = string_at(assignment, "tests", "ok_format").lower() not in (
        "false",
        "no",
        "off",
    )
    for test, share in zip(tests, _shares(total, tests), strict=True):
        source = written = test.cell.source
        if in_python:
            source = _as_doctest(test.cell) if uses_doctests else _as_call(test.cell)
        public = None if test.hidden else source
        made.tests.append(
            ItemTest(form="cell", source=source, public=public, written=written, points=share)
        )
    made.all_or_nothing = is_on(question, "all_or_nothing")
    return made


def seeding(assignment: dict[str, Any], *, in_python: bool) -> str:
    variable = string_at(assignment, "seed", "variable")
    variable = variable or string_at(assignment, "generate", "seed_variable")
    seed = string_at(assignment, "seed", "autograder_value")
    if not (seed := seed or string_at(assignment, "generate", "seed")).isdecimal():
        return ""
    if variable.isidentifier():
        return f"{variable} = {seed}"
    if not in_python:
        return f"set.seed({seed})"
    return f"__import__('numpy').random.seed({seed}); __import__('random').seed({seed})"


def _shares(total: object, tests: list[OtterTest]) -> list[float]:
    """Tests without points of their own share what the question has left."""
    own = [points_in(test.settings.get("points")) for test in tests]
    if isinstance(total, list):
        if len(total) != len(tests):
            raise BadPoints(f"The question lists {len(total)} points for {len(tests)} tests.")
        own, total = [points_in(each) for each in total], None
    elif isinstance(total, dict):
        total = (points_in(mapping_at(total).get("each", "1")) or 0) * len(tests)
    given = sum(filter(None, own))
    if (whole := points_in(total)) is None:
        whole = given or 1
    if given > whole + _ROUNDING:
        raise BadPoints("The tests have more points than their question.")
    rest = max(0, whole - given) / max(1, own.count(None))
    return [rest if each is None else each for each in own]


def _as_doctest(cell: Cell) -> str:
    """Its last statement must show all that the cell showed its author, and the others nothing."""
    if (statements := _statements(cell.source)) is None:
        return cell.source
    shown = "".join(
        string_at(each, "text") + string_at(each, "data", "text/plain") for each in cell.outputs
    )
    return f"{_RUN}({list(map(ast.unparse, statements))!r}, {shown!r}, globals())"


def _as_call(cell: Cell) -> str:
    """otter's other form: a function whose parameters name the variables that it gets."""
    function = next(iter(_statements(cell.source) or []), None)
    if not isinstance(function, ast.FunctionDef):
        return cell.source
    names = (each.arg for each in function.args.args)
    values = ("globals()" if name == "env" else f"globals().get({name!r})" for name in names)
    source = f"{ast.unparse(function)}\n{function.name}({', '.join(values)})"
    return f"exec({source!r}, dict(globals()))"


def _statements(source: str) -> list[ast.stmt] | None:
    """None for what is not Python. Running it reports the fault."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except SyntaxError, ValueError, MemoryError, RecursionError:
        return None
