"""A lesson's file as the cells that an editor shows. Markdown is one cell."""

import json
import secrets
from typing import Any, Literal

from pydantic import BaseModel, Field

from labrun_orchestrator.errors import N_, Conflict
from labrun_orchestrator.lessons.formats import is_notebook
from labrun_orchestrator.lessons.limits import Unreadable
from labrun_orchestrator.lessons.text import decode, joined


class Cell(BaseModel):
    """A part of a lesson's source."""

    kind: Literal["markdown", "code", "raw"]
    text: str = Field(pattern=r"^[^\x00]*$")
    position: int | None = Field(None, ge=0, description="In the stored file. Null if it is new.")


def cells_of(file: str, content: bytes) -> list[Cell]:
    try:
        text = decode(content)
        if not is_notebook(file):
            return [Cell(kind="markdown", text=text, position=0)]
        return [
            Cell(kind=cell["cell_type"], text=joined(cell["source"]), position=position)
            for position, cell in enumerate(json.loads(text)["cells"])
        ]
    except Unreadable, ValueError, LookupError, TypeError, RecursionError:
        raise Conflict(
            "not_editable",
            N_("This file cannot be edited here. It must be UTF-8, and a notebook in format 4."),
        ) from None


def with_cells(file: str, content: bytes, cells: list[Cell]) -> bytes:
    """Gives the file with those cells, and all else as it was: outputs, tags and line ends."""
    if cells == (before := cells_of(file, content)):
        return content
    if is_notebook(file):
        notebook = json.loads(decode(content))
        stored = dict(enumerate(notebook["cells"]))
        notebook["cells"] = [_edited(notebook, stored, before, cell) for cell in cells]
        text = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
    else:
        text = "\n".join(cell.text for cell in cells)
    text = text.replace("\r\n", "\n")
    return (text.replace("\n", "\r\n") if b"\r\n" in content else text).encode(errors="replace")


def _edited(
    notebook: dict[str, Any], unused: dict[int, dict[str, Any]], before: list[Cell], cell: Cell
) -> dict[str, Any]:
    source = {"source": cell.text.splitlines(keepends=True)}
    if cell.position in unused:
        stored = unused.pop(cell.position)
        return stored if cell == before[cell.position] else stored | source
    new: dict[str, Any] = {"cell_type": cell.kind, "metadata": {}}
    if any("id" in each for each in notebook["cells"]):
        new["id"] = secrets.token_hex(4)
    return new | ({"execution_count": None, "outputs": []} if cell.kind == "code" else {}) | source
