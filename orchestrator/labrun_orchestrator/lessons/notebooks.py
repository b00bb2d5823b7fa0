"""A lesson as a Jupyter notebook, without its author's answers."""

import ast
import copy
import hashlib
import json
from typing import Any

from labrun_orchestrator.lessons.markdown.fences import fenced
from labrun_orchestrator.lessons.model import Blank, Block, Environment, Lesson, language_name
from labrun_orchestrator.lessons.text import list_at, mapping_at, string_at

Cell = dict[str, Any]

_MAGICS = {"bash": "%%bash", "r": "%%script R --no-echo --no-save", "sql": "%%script sqlite3 -box"}


def usual_kernel(language: str) -> str:
    return {"python": "python3", "r": "ir"}.get(language, language)


def kernel_name(course: str, environment: Environment, language: str) -> str:
    """The name under which JupyterLab has a course's kernel for a language."""
    if language == "sql" or not environment:
        return usual_kernel(language)
    name = f"course-{hashlib.sha256(course.encode()).hexdigest()[:8]}"
    return name if language == "python" else f"{name}-{''.join(filter(str.isalnum, language))}"


def block_cell(block: Block, source: str, language: str, database: str | None) -> Cell:
    """A block as a cell of a notebook in `language`, where one in another needs a magic."""
    metadata: dict[str, Any] = {"labrun": {"block": block.id}}
    cell: Cell = {"id": block.id, "metadata": metadata}
    if block.syntax != language:
        if language != "python" or block.syntax not in _MAGICS:
            return cell | {"cell_type": "markdown", "source": fenced(source, block.syntax)}
        file = f" {json.dumps(database, ensure_ascii=False)}" if database else ""
        source = f"{_MAGICS[block.syntax]}{file if block.syntax == 'sql' else ''}\n{source}"
    if block.nbgrader:
        metadata["nbgrader"] = block.nbgrader
    if block.raises:
        metadata["tags"] = ["raises-exception"]
    if block.folded:
        metadata["jupyter"] = {"source_hidden": True}
    return cell | {"cell_type": "code", "source": source, "execution_count": None, "outputs": []}


def answer_cell(blank: Blank, text: str) -> Cell:
    metadata = {"labrun": {"answer": blank.id}} | (
        {"nbgrader": it} if (it := blank.nbgrader) else {}
    )
    source = text if text.strip() else "YOUR ANSWER HERE"
    return {"id": blank.id, "cell_type": "markdown", "metadata": metadata, "source": source}


def document(cells: list[Cell], kernel: str, lesson: Lesson | None) -> str:
    language = lesson.cell_language if lesson else "python"
    metadata: dict[str, Any] = {
        "kernelspec": {
            "name": kernel,
            "display_name": language_name(language),
            "language": language,
        },
        "language_info": {"name": language},
    }
    if lesson and lesson.otter:
        metadata["otter"] = lesson.otter
    if lesson and lesson.database and language == "sql":
        opening = {"id": "open-database", "cell_type": "code", "metadata": {}}
        source = f".open {json.dumps(lesson.database, ensure_ascii=False)}"
        cells = [opening | {"source": source, "execution_count": None, "outputs": []}, *cells]
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, ensure_ascii=False, indent=1) + "\n"


def public_tests(otter: object) -> dict[str, Any]:
    """What `grader.check` needs of a notebook's `metadata.otter`, without hidden tests."""
    kept = {
        key: value
        for key, value in mapping_at(otter).items()
        if key in ("OK_FORMAT", "assignment_name")
    }
    tests = {name: _public(test) for name, test in mapping_at(otter, "tests").items()}
    return kept | {"tests": tests} if tests else kept


def _public(test: Any) -> Any:
    if isinstance(test, str):
        return _public_functions(test)
    test = copy.deepcopy(mapping_at(test))
    for suite in filter(mapping_at, list_at(test, "suites")):
        cases = filter(mapping_at, list_at(suite, "cases"))
        suite["cases"] = [case for case in cases if not case.get("hidden")]
    return test


def _public_functions(source: str) -> str:
    """otter's other form: a module whose tests are marked `@test_case(hidden=…)`."""
    try:
        module = ast.parse(string_at(source))
        module.body = [it for it in module.body if not any(map(_hides, ast.walk(it)))]
        return ast.unparse(module)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ""


def _hides(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and ast.unparse(node.func).endswith("test_case")):
        return False
    given = [*node.args[2:3], *(each.value for each in node.keywords if each.arg == "hidden")]
    return any(ast.unparse(value) != "False" for value in given)
