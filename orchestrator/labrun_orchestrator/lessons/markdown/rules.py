"""Rules for markdown-it where its own and its plugins' do not cover what authors write."""

import re

from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_inline import StateInline

from labrun_orchestrator.lessons.markdown.fences import ATTRIBUTE

_COLONS = re.compile(r":{3,}\s*(.*)")
_CODE_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})(.*)")
_BRACES = re.compile(r"""\{(?=:? ?[#.]\w|[\w-]+=)(?:[^{}'"]|'[^']*'|"[^"]*")*+\}""")
_TAKE_ATTRIBUTES = ("image", "link_close", "code_inline")
_VERBATIM = re.compile(r"<(!|\?|pre|script|style|textarea)", re.I)


def colon_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A block rule for `:::`.

    The plugins end a fence at the first bare marker that is long enough. Pandoc's divs nest
    whatever their lengths, so this counts openings, and looks past code.
    """
    opening = _COLONS.match(_text(state, start))
    if not opening or state.is_code_block(start):
        return False
    if silent:
        return True
    depth, code, line = int(bool(opening[1])), "", start + 1
    while depth and line < end and (state.isEmpty(line) or state.sCount[line] >= state.blkIndent):
        if marker := _CODE_FENCE.match(_text(state, line)):
            if not code:
                code = marker[1]
            elif marker[1].startswith(code) and not marker[2]:
                code = ""
        elif not code and (colons := _COLONS.match(_text(state, line))):
            depth += 1 if colons[1] else -1
        line += 1
    token = state.push("colon_fence", "", 0)
    token.info, token.markup, token.map = opening[1], ":::", [start, line]
    token.content = state.getLines(start + 1, line - (not depth), state.sCount[start], True)
    state.line = line
    return True


def html_before_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark's HTML block, except that a fence ends it and an image does not start one.

    Otherwise a solution straight after `<details>` would be shown as text.
    """
    text = _text(state, start)
    if not text.startswith("<") or re.match(r"<img\b[^<>]*>", text):
        return False
    if not silent and not _VERBATIM.match(text):
        line = start + 1
        while line < end and (text := _text(state, line)):
            if text.startswith(("```", "~~~", ":::")):
                end = line
            line += 1
    return html_block(state, start, end, silent)


def pandoc_attributes(state: StateInline, silent: bool) -> bool:
    """An inline rule for `![](a.png){alt='…' width=50%}`. The plugin knows no single quotes."""
    if state.pending or not state.tokens or state.tokens[-1].type not in _TAKE_ATTRIBUTES:
        return False
    braces = _BRACES.match(state.src, state.pos)
    if not braces:
        return False
    if not silent:
        for key, value, _ in ATTRIBUTE.findall(braces[0]):
            if key in ("alt", "width", "height"):
                state.tokens[-1].attrs[key] = value.strip("\"'").removesuffix("px")
    state.pos = braces.end()
    return True


def _text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()
