"""The global names that a cell's source defines and uses. The source is parsed, never run."""

import ast
import functools
import re
import warnings

_IPYTHON_LINE = re.compile(r"^([ \t]*+(?:[\w, ]++=[ \t]*+)?)[%!].*$", re.MULTILINE)


def defined(source: str) -> frozenset[str]:
    return _names(source)[0]


def used(source: str) -> frozenset[str]:
    return _names(source)[1]


@functools.lru_cache(maxsize=4096)
def _names(source: str) -> tuple[frozenset[str], frozenset[str]]:
    python = _IPYTHON_LINE.sub(r"\1None", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(python)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return frozenset(), frozenset()
    read = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    bound, unvisited = set(), list[ast.AST]([tree])
    while unvisited:
        match node := unvisited.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                bound.add(node.name)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case ast.Name(ctx=ast.Store()):
                bound.add(node.id)
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                unvisited += ast.iter_child_nodes(node)
    return frozenset(bound), frozenset(read)
