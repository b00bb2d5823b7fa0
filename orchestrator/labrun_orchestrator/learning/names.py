"""The global names that a cell's source defines and uses. The source is parsed, never run."""

import functools
import re
import symtable
import warnings

_IPYTHON_LINE = re.compile(r"^([ \t]*+(?:[\w, ]++=[ \t]*+)?)[%!].*$", re.MULTILINE)


def defined(source: str) -> frozenset[str]:
    return _names(source)[0]


def used(source: str) -> frozenset[str]:
    return _names(source)[1]


@functools.lru_cache(maxsize=512)
def _names(source: str) -> tuple[frozenset[str], frozenset[str]]:
    python = _IPYTHON_LINE.sub(r"\1None", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            top = symtable.symtable(python, "<cell>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset(), frozenset()
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    read, scopes = set(), [top]
    while scopes:
        scopes += (scope := scopes.pop()).get_children()
        read |= {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    return frozenset(bound), frozenset(read)
