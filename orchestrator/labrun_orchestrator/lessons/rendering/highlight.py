"""Code as HTML with Pygments' short classes."""

from functools import lru_cache
from html import escape

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

from labrun_orchestrator.lessons import limits


def highlight(source: str, language: str, *, class_prefix: str = "") -> str:
    """The inside of a `<code>` element. Its text is exactly `source`."""
    if len(source) > limits.HIGHLIGHTED_CHARACTERS:
        return escape(source)
    html: str = pygments.highlight(source, _lexer(language), _formatter(class_prefix))
    return html if source.endswith("\n") else html.removesuffix("\n")


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer:
    name = "python" if language.startswith("ipython") else language
    try:
        lexer: Lexer = get_lexer_by_name(name, stripnl=False)
    except ClassNotFound:
        lexer = TextLexer(stripnl=False)
    return lexer


@lru_cache
def _formatter(class_prefix: str) -> HtmlFormatter[str]:
    return HtmlFormatter(nowrap=True, classprefix=class_prefix)
