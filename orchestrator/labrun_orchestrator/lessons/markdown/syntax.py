"""The Markdown that lessons are written in."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from mdit_py_plugins.attrs import attrs_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role import myst_role_plugin

from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.markdown.directives import Directives
from labrun_orchestrator.lessons.markdown.maths import maths_plugin
from labrun_orchestrator.lessons.markdown.passage import Passage
from labrun_orchestrator.lessons.markdown.rules import (
    colon_fence,
    html_before_fence,
    pandoc_attributes,
)


def parse(passage: Passage, *, myst: bool = False) -> None:
    """Fills in the passage's tokens. Only in MyST do lines such as `% x` and `(x)=` mean more."""
    # markdown-it drops blocks below maxNesting in silence, so our own limit must come first.
    blocks = _parser(myst, limits.MARKDOWN_DEPTH + 5)
    passage.tokens = Directives(blocks, passage).parse(passage.text)
    # Within a paragraph it falls back to text, and the time for brackets grows with the limit.
    parser = _parser(myst, limits.INLINE_DEPTH)
    state = StateCore(passage.text, parser, passage.env, passage.tokens)
    parser.core.process(state)
    passage.tokens = state.tokens


@cache
def _parser(myst: bool, depth: int) -> MarkdownIt:
    parser = MarkdownIt("gfm-like", {"maxNesting": depth})
    # Blocks are parsed beforehand, so that links and footnotes reach across directives.
    parser.core.ruler.disable(["normalize", "block"])
    # Otherwise setup.py and README.md are taken for host names.
    parser.linkify.set({"fuzzy_link": False})  # type: ignore[union-attr]
    parser.block.ruler.before(
        "fence",
        "colon_fence",
        colon_fence,
        {"alt": ["paragraph", "reference", "blockquote", "list"]},
    )
    parser.use(maths_plugin).use(deflist_plugin).use(myst_role_plugin)
    parser.use(footnote_plugin, inline=False)
    parser.use(attrs_plugin, after=(), spans=True, allowed=("id",))
    parser.inline.ruler.before("backticks", "pandoc_attributes", pandoc_attributes)
    parser.block.ruler.at(
        "html_block", html_before_fence, {"alt": ["paragraph", "reference", "blockquote"]}
    )
    if myst:
        parser.use(myst_block_plugin)
    return parser
