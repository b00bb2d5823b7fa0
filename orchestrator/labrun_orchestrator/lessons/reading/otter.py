"""Turns an otter-grader master notebook into the cells of a lesson."""

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from labrun_orchestrator.lessons.limits import Inseparable, Unreadable
from labrun_orchestrator.lessons.privacy import answers
from labrun_orchestrator.lessons.reading import otter_points
from labrun_orchestrator.lessons.reading.cell import Cell
from labrun_orchestrator.lessons.reading.draft import Draft
from labrun_orchestrator.lessons.reading.otter_points import OtterTest, is_on
from labrun_orchestrator.lessons.text import load_yaml, mapping_at, string_at

_FENCE = re.compile(r"^[ \t]*```otter[ \t]*\n(.*?)^[ \t]*```[ \t]*$", re.M | re.S)
_BOUNDARY = re.compile(
    r"\s*#\s*(?:(BEGIN)\s+(QUESTION)\b.*|ASSIGNMENT\s+CONFIG\b.*"
    r"|(BEGIN|END)\s+(QUESTION|PROMPT|SOLUTION|TESTS)\s*)",
    re.I | re.S,
)
_LIKE_A_BOUNDARY = re.compile(r"\s*#*\s*(BEGIN|END)\b", re.I)
_IGNORED_CELL = re.compile(r"##\s*ignore\s*##|#\s*ignore", re.I)
_IGNORED_REGION = re.compile(
    r"^[ \t]*#\s*BEGIN\s*IGNORE.*?#\s*END\s*IGNORE.*?$\n?", re.I | re.M | re.S
)
_PLUGIN = re.compile(r"^.*#\s*BEGIN\s*PLUGIN(?s:.*?)(?:#\s*END\s*PLUGIN.*$\n?|\Z)", re.I | re.M)
_IGNORED_LINE = re.compile(r"^.*# ?(IGNORE|SEED)[ \t]*$\n?", re.M)
_SOLUTION_MARK = re.compile(r"#\s*(?:(?i:solution(\s+no\s+prompt)?\s*$)|SOLUTION)")
_SEED = re.compile(r"# ?SEED[ \t]*$", re.M)
_TEST_CONFIG = re.compile(r"\A.*#\s*BEGIN\s*TEST\s*CONFIG(?s:(.*?))#\s*END\s*TEST\s*CONFIG.*", re.I)
_HIDDEN = re.compile(r"\A\s*#.*hidden|^[ \t]*hidden\s*:(?!\s*(false|no|off)\b)", re.I | re.M)
_NUMPY_SCALAR = re.compile(r"\Anp\.(?:\w+\((.*)\)|(True|False)_)\Z")
_BOX = "BEGIN SOLUTION\nEND SOLUTION"
_SOLUTION_TAG = "otter-assign-solution-cell"

# As in otter, a test passes if it shows what it showed when its author ran it.
_CHECK = """\
import contextlib as _contextlib, io as _io
with _contextlib.redirect_stdout(_printed := _io.StringIO()):
    exec({statements!r}, globals())
    _value = eval({expression!r}, globals())
_texts = [""] if _value is None else [repr(_value), str(_value)]
_shown = ["".join((_printed.getvalue() + _text).split()) for _text in _texts]
assert {expected!r} in _shown if {expected!r} else "False" not in _texts, {hint!r}"""


@dataclass
class _Region:
    """The cells between a BEGIN marker and its END."""

    kind: str
    line: int
    cells: list[Cell] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    tests: list[OtterTest] = field(default_factory=list)
    scheme: list[str] = field(default_factory=list)


def as_lesson(draft: Draft, cells: list[Cell], *, runs: bool) -> list[Cell] | None:
    """None for a notebook that is not otter's. Where its code `runs`, tests become checks."""
    cells = [piece for cell in cells for piece in _unfenced(cell)]
    if not any(_boundary(cell) or _SOLUTION_TAG in cell.tags for cell in cells):
        return None
    opened = [_Region("", 1)]
    settings: dict[str, Any] = {}
    seeded = False
    for cell in cells:
        edge, kind = _boundary(cell) or (None, None)
        if edge == "BEGIN" and kind:
            if opened[-1].kind not in ("", "QUESTION") or opened[-1].kind == kind:
                raise _never_ends(opened[-1])
            opened.append(_Region(kind, cell.line))
            if kind == "QUESTION":
                opened[-1].settings, seeded = _settings(draft, cell.source, cell.line), False
        elif edge == "END":
            if kind not in [region.kind for region in opened]:
                raise Inseparable(f"END {kind} has no BEGIN {kind}", cell.line)
            if (region := opened.pop()).kind != kind:
                raise _never_ends(region)
            outer = opened[-1]
            if kind == "TESTS":
                checked = runs and any(each.type == "code" for each in outer.cells)
                tests = [_test(draft, each) for each in region.cells if each.type == "code"]
                outer.tests += tests
                outer.cells += _test_cells(tests, checked=checked, seeded=seeded)
            elif kind == "SOLUTION":
                outer.scheme += [each.source for each in region.cells if each.type != "code"]
                outer.cells += _solution(region.cells, manual=is_on(outer.settings, "manual"))
            elif kind == "QUESTION":
                outer.cells += _question(draft, region, settings, in_python=runs)
            else:
                outer.cells += region.cells
        elif edge == "":
            settings |= _settings(draft, cell.source, cell.line)
        elif edge is None and not _IGNORED_CELL.match(cell.source):
            seeded |= bool(_SEED.search(cell.source))
            own = [_without_ignored(cell)]
            opened[-1].cells += _solution(own, whole=False) if _SOLUTION_TAG in cell.tags else own
    if opened[-1].kind:
        raise _never_ends(opened[-1])
    draft.rubric.seeding = otter_points.seeding(settings, in_python=runs)
    # The master has been run with its solutions, so any output may give them away.
    return [replace(cell, outputs=[], stub="...") for cell in opened[0].cells]


def _settings(draft: Draft, text: str, line: int) -> dict[str, Any]:
    """The YAML below a marker."""
    try:
        return mapping_at(load_yaml(text.strip().partition("\n")[2], line + 1))
    except Unreadable as error:
        draft.fault(line, str(error))
        return {}


def _question(
    draft: Draft, region: _Region, settings: dict[str, Any], *, in_python: bool
) -> list[Cell]:
    item = None
    with draft.reading_points(region.line):
        item = otter_points.item(region.settings, region.tests, settings, in_python=in_python)
        item.scheme = "\n\n".join(region.scheme)
    cells = region.cells
    if not any(cell.type == "code" or cell.source == _BOX for cell in cells):
        is_by_hand = item is not None and item.by_hand
        cells = [
            *cells,
            Cell("markdown", _BOX * is_by_hand, cells[-1].line if cells else region.line),
        ]
    # A box goes by its question's name, since all boxes may have the same text above them.
    names = (f"{item.name if item else ''}-{number}" for number in itertools.count(1))
    return [
        replace(it, question=item, id=next(names) if it.source == _BOX else it.id) for it in cells
    ]


def _never_ends(region: _Region) -> Inseparable:
    return Inseparable(f"BEGIN {region.kind} has no END {region.kind}", region.line)


def _unfenced(cell: Cell) -> Iterator[Cell]:
    """Where there are no raw cells, a fence tagged `otter` in a text cell stands for one."""
    pieces = _FENCE.split(cell.source) if cell.type == "markdown" else [cell.source]
    if len(pieces) == 1:
        yield cell
        return
    for number, piece in enumerate(pieces):
        if piece.strip():
            yield replace(cell, type="raw" if number % 2 else "markdown", source=piece)


def _boundary(cell: Cell) -> tuple[str, str] | None:
    """BEGIN or END and the region's kind; both are empty for the assignment's settings."""
    found = _BOUNDARY.fullmatch(cell.source)
    # A marker may have been left as text or code, where "# Begin question 2" is just a heading.
    if not found or not (cell.type == "raw" or _has_uppercase_heading(cell)):
        return None
    return (found[1] or found[3] or "").upper(), (found[2] or found[4] or "").upper()


def _has_uppercase_heading(cell: Cell) -> bool:
    heading = cell.source.strip().partition("\n")[0]
    return heading.isupper() and len(heading.split()) <= 3


def _without_ignored(cell: Cell) -> Cell:
    if cell.type == "raw" and _LIKE_A_BOUNDARY.match(cell.source):
        raise Inseparable("this marker is not one of otter's", cell.line)
    source = _IGNORED_LINE.sub("", _IGNORED_REGION.sub("", _PLUGIN.sub("", cell.source)))
    if re.search(r"#\s*(BEGIN|END)\s*IGNORE", source, re.I):
        raise Inseparable("BEGIN IGNORE and END IGNORE do not pair up", cell.line)
    if cell.type == "code":
        if re.search(r"^[ \t]*# ?SOLUTION[ \t]*$", source, re.M):
            raise Inseparable("# SOLUTION stands on a line without code", cell.line)
        source = "\n".join(map(_plainly_marked, source.split("\n")))
    return replace(cell, source=source)


def _plainly_marked(line: str) -> str:
    """otter takes its mark with any words after it, and authors type it in small letters too."""
    found = _SOLUTION_MARK.search(line)
    if not found or not (code := line[: found.start()].rstrip()).strip("# \t"):
        return line
    if code.lstrip().startswith("#"):
        return ""
    return f"{code} # SOLUTION{' NO PROMPT' if found[1] else ''}"


def _solution(cells: list[Cell], *, whole: bool = True, manual: bool = False) -> list[Cell]:
    """Text becomes a box to write in, if there is no code or the question is marked by hand."""
    kept = [cell for cell in cells if cell.type == "code" or "otter-include" in cell.tags]
    if len(kept) == len(cells) or (kept and not manual):
        return _stubs(kept, whole=whole)
    first = next(cell for cell in cells if cell not in kept)
    box = Cell("markdown", _BOX, first.line)
    return [box, *_stubs(kept, whole=whole)]


def _stubs(kept: list[Cell], *, whole: bool) -> list[Cell]:
    """Code keeps what is not marked. With no marks, all of it is the answer."""
    if not whole or any(answers.has_markers(cell.source) for cell in kept):
        return kept
    return [
        replace(cell, source=f"# BEGIN SOLUTION\n{cell.source}\n# END SOLUTION")
        if cell.type == "code"
        else cell
        for cell in kept
    ]


def _test(draft: Draft, cell: Cell) -> OtterTest:
    config = _TEST_CONFIG.match(cell.source.lstrip())
    source = cell.source.lstrip()[config.end() :] if config else cell.source
    if re.search(r"TEST\s*CONFIG", source, re.I):
        raise Inseparable("this test's settings cannot be read", cell.line)
    hidden = bool(_HIDDEN.search(source) or (config and _HIDDEN.search(config[1])))
    # The marker that ends the settings begins with the quotes that close them.
    settings = _settings(draft, "#" + config[1].rpartition("\n")[0], cell.line) if config else {}
    return OtterTest(replace(cell, source=source, is_test=True), hidden, settings)


def _test_cells(tests: list[OtterTest], *, checked: bool, seeded: bool) -> list[Cell]:
    """The checks of the block above, and then the public tests as blocks."""
    checks = [
        Cell(
            "code",
            _check(test.cell.source, test.cell, string_at(test.settings, "failure_message")),
            test.cell.line,
            metadata={"tags": ["check", "hidden"] if test.hidden else ["check"]},
            is_test=True,
        )
        for test in tests
        # Learners do not get the seed, so they cannot reach the numbers of a hidden test.
        if checked and not (test.hidden and seeded)
    ]
    return checks + [test.cell for test in tests if not test.hidden]


def _check(source: str, cell: Cell, hint: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError, ValueError, MemoryError:
        return source  # Running it reports the fault.
    expression = "None"
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        expression = ast.unparse(tree.body.pop())
    saved = "".join(
        string_at(output, "text")
        if output.get("name") == "stdout"
        else _NUMPY_SCALAR.sub(r"\1\2", string_at(output, "data", "text/plain"))
        for output in cell.outputs
    )
    expected = "".join(saved.split())
    return _CHECK.format(
        statements=ast.unparse(tree), expression=expression, expected=expected, hint=hint
    )
