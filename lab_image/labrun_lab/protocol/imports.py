"""The imports with which a cell opens. Run ahead of it in the same order, they mean the same."""

import ast
import re
import warnings

_MAX_IMPORTS = 100
_MAX_SOURCE = 20_000
_INLINE_MAGIC = re.compile(r"^%matplotlib +inline *(#.*)?$", re.MULTILINE)
_INLINE = "get_ipython().run_line_magic('matplotlib', 'inline')"
_OTHER_MAGIC = re.compile(r"^([ \t]*)[%!].*$", re.MULTILINE)


def opening_imports(source: str) -> list[str]:
    """Gives a statement for each name that is imported before the cell does anything else."""
    if len(source) > _MAX_SOURCE:
        source = source[:_MAX_SOURCE].rpartition("\n\n")[0]
    python = _OTHER_MAGIC.sub(r"\1pass", _INLINE_MAGIC.sub(_INLINE, source))
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(python).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    imports = []
    for statement in statements:
        match statement:
            case ast.Import(names):
                imports += [f"import {each.name}" for each in names]
            case ast.ImportFrom(module, names, 0):
                imports += [f"from {module} import {each.name}" for each in names]
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr() if ast.get_source_segment(python, statement) == _INLINE:
                imports.append(_INLINE)
            case _:
                break
    return imports[:_MAX_IMPORTS]
