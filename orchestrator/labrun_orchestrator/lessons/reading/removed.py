"""Decides which cells tagged `remove-cell` the rest of a lesson needs."""

import ast
import re
import warnings

from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.lessons.reading.draft import Draft


def drop_unneeded(draft: Draft) -> None:
    removed = {id(block) for block in draft.removed}
    removed -= {id(each.place) for each in draft.rubric.items if each.item.tests}
    if not removed:
        return
    later: set[str] = set()
    kept: list[Block] = []
    for block in reversed(draft.blocks):
        is_aside = id(block) in removed and block.check is None and block.solution is None
        if is_aside and (not kept or not _may_matter(block.source, later)):
            continue
        kept.append(block)
        later.update(re.findall(r"\w+", f"{block.source} {block.solution} {block.check}"))
    draft.blocks = kept[::-1]


def _may_matter(source: str, later: set[str]) -> bool:
    """False only where the code plainly does no more than print, assert or bind unused names."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return True
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="print" | "glue" | "display")):
                pass
            case ast.alias(name="glue"):
                pass
            case ast.Call() | ast.alias():
                return True
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return True
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) if name in later:
                return True
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) if name in later:
                return True
    return False
