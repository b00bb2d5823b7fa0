"""What a lab or a learner produced, as HTML that is safe on our origin."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from typing import Any

from labrun_lab.protocol.eventlog import WIDGET, WIDGET_SNAPSHOT

from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.markdown import syntax
from labrun_orchestrator.lessons.markdown.maths import maths_html
from labrun_orchestrator.lessons.markdown.passage import Passage
from labrun_orchestrator.lessons.model import Html
from labrun_orchestrator.lessons.rendering.ansi import ansi_html
from labrun_orchestrator.lessons.rendering.passages import Renderer
from labrun_orchestrator.lessons.rendering.redrawing import CURSOR_UP, last_frames
from labrun_orchestrator.lessons.rendering.sanitise import sanitise
from labrun_orchestrator.lessons.text import joined, storable, tidy

DRAWN_IN_FRAMES = (
    WIDGET,
    WIDGET_SNAPSHOT,
    "application/vnd.plotly.v1+json",
    *(f"application/vnd.{name}.v{n}+json" for name in ("vega", "vegalite") for n in (4, 5, 6)),
    *(f"application/vnd.{name}.v6.json" for name in ("vega", "vegalite")),
)
"""The types that a library draws. Their JSON may come as text, which is passed on unread."""
_SCRIPT = "application/javascript"
_FALLBACKS = ("image/png", "text/plain")
_BITMAPS = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_PANDAS_STYLE = re.compile(r"<style(?: scoped)?>(?:\s*\.dataframe[^{}<]*\{[^{}<]*\})*\s*</style>")
_NEEDS_FRAME = re.compile(
    r"<(script|style|svg|canvas|iframe|video|audio|math|input|button|select|textarea|progress|link"
    r"|object|embed)\b"
    r"|\s(src|href)\s*+=\s*+[\"']?+(?![a-z][a-z0-9+.-]{0,20}:|//|#|/lessons/)"  # A file in the lab
    r"|<(div|span)(?=[^<>]*+>\s*+</)[^<>]*?\sid\s*+=",  # A place for the next output's script
    re.I,
)
_MARKDOWN_FILE = re.compile(r"\]\((?![a-z][a-z0-9+.-]{0,20}:|//|#|/lessons/)", re.I)
_STYLED = re.compile(r"<(?!t[rhd]\b)[a-z][^<>]*\sstyle\s*=", re.I)


def render_output(output: Mapping[str, Any]) -> str:
    """One nbformat output. It may have any shape; what cannot be shown gives an empty string."""
    if not isinstance(output, Mapping):
        return ""
    kind = output.get("output_type")
    if kind == "stream":
        stderr = output.get("name") == "stderr"
        text = joined(output.get("text"))
        text = last_frames(text) if CURSOR_UP.search(text) else text
        return _text(text, " output-stderr" if stderr else "")
    if kind == "error":
        frames = output.get("traceback")
        traceback = "\n".join(map(joined, frames)) if isinstance(frames, list) else ""
        summary = f"{joined(output.get('ename'))}: {joined(output.get('evalue'))}"
        return _text(traceback or summary, " output-error")
    data = output.get("data")
    return _bundle(data, output.get("metadata")) if isinstance(data, Mapping) else ""


def render_markdown(text: str) -> str:
    """Markdown as in a lesson, except that nothing runs and no element gets an id."""
    text = tidy(text)
    if len(text) > limits.RENDERED_CHARACTERS:
        return _text(text)
    passage = Passage(text)
    try:
        syntax.parse(passage)
        parts = Renderer(passage, None).parts()
    except limits.Unreadable, RecursionError:
        return _text(text)
    return "".join(part.html for part in parts if isinstance(part, Html))


def _bundle(data: Mapping[str, Any], metadata: object) -> str:
    if drawn := {mime: data[mime] for mime in DRAWN_IN_FRAMES if mime in data}:
        with suppress(TypeError, ValueError, RecursionError):
            texts = {m: it if isinstance(it, str) else json.dumps(it) for m, it in drawn.items()}
            return _frame(texts | {m: joined(data[m]) for m in _FALLBACKS if m in data})
    if html := joined(data.get("text/html")):
        return _html(html)
    if script := joined(data.get(_SCRIPT)):
        return _frame({_SCRIPT: script})
    if markdown := joined(data.get("text/markdown")):
        if _MARKDOWN_FILE.search(markdown) or _NEEDS_FRAME.search(markdown):
            return _frame({"text/markdown": markdown})
        return f'<div class="output-html">{render_markdown(markdown)}</div>'
    if latex := joined(data.get("text/latex")).strip():
        return f'<div class="output-html">{_latex(latex)}</div>'
    if svg := joined(data.get("image/svg+xml")):
        return _image("image/svg+xml", base64.b64encode(svg.encode()).decode(), metadata)
    for mime in _BITMAPS:
        encoded = "".join(joined(data.get(mime)).split())
        if _BASE64.fullmatch(encoded):
            return _image(mime, encoded, metadata)
    if "application/json" in data:
        with suppress(TypeError, ValueError, RecursionError):
            return _text(
                storable(json.dumps(data["application/json"], indent=2, ensure_ascii=False))
            )
    if data and "text/plain" not in data:  # The frame says that it cannot show this type.
        return _frame({str(mime)[:200]: "" for mime in data if mime != "application/json"})
    return _text(joined(data.get("text/plain")))


def _text(text: str, classes: str = "") -> str:
    if not text:
        return ""
    html = ansi_html(text)
    # A browser drops a line break that directly follows <pre>.
    lead = "\n" if html.startswith("\n") else ""
    return f'<pre class="output-text{classes}">{lead}{html}</pre>'


def _html(html: str) -> str:
    rest = _PANDAS_STYLE.sub("", html)
    # Older pandas wraps its table in a div that is styled to scroll.
    styled = 'class="dataframe"' not in rest and _STYLED.search(rest)
    if not styled and not _NEEDS_FRAME.search(rest) and rest.count("<") <= limits.STRANGERS_TAGS:
        with suppress(limits.Unreadable):
            safe = Renderer(Passage(""), None).html(rest)
            return f'<div class="output-html">{safe}</div>'
    return _frame({"text/html": html})


def _frame(bundle: dict[str, str]) -> str:
    """Gives the place where `frontend/src/frames` shows a bundle in a sandbox."""
    text = escape(storable(json.dumps(bundle, ensure_ascii=False)), quote=False)
    return f'<div class="output-frame" hidden>{text}</div>'


def _latex(latex: str) -> str:
    whole = re.fullmatch(r"(\$\$?)([^$]+)\1|([^$]+)", latex)
    if not whole or len(latex) > limits.RENDERED_CHARACTERS:
        return render_markdown(latex)
    if whole[3] and ("\\" not in latex or re.search(r"\\[(\[]", latex)):
        return render_markdown(latex)
    return sanitise(maths_html(whole[2] or whole[3], display=whole[1] != "$"))


def _image(mime: str, encoded: str, metadata: object) -> str:
    # Matplotlib's retina figures state half their size here.
    sizes = metadata.get(mime) if isinstance(metadata, Mapping) else None
    width = sizes.get("width") if isinstance(sizes, Mapping) else None
    size = f' width="{int(width)}"' if isinstance(width, int | float) and 1 <= width < 1e5 else ""
    return f'<img class="output-image" src="data:{mime};base64,{encoded}" alt=""{size}>'
