"""The one gate through which authors' and labs' HTML reaches a page.

Markdown mixes an author's tags with ours, and only the whole can be balanced, so both pass
through nh3 together. A class, id or slot survives only if it starts with `OURS`, a random word
that is removed afterwards.
"""

import re
import secrets
from collections import Counter

import nh3

from labrun_orchestrator.lessons import limits

OURS = "x" + secrets.token_hex(16)

_TAGS = (nh3.ALLOWED_TAGS | {"tfoot", "section"}) - {"area", "map", "nav", "header", "footer"}
_ATTRIBUTES = {
    "*": {"class", "id", "data-slot", "title", "lang", "dir"},
    "a": {"href"},
    "img": {"src", "alt", "width", "height"},
    "ol": {"start", "type", "reversed"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan", "scope"},
    "details": {"open"},
}
_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml)[;,]", re.I)
_LINK = re.compile(r"https?://|mailto:|#|/(lessons|assets)/", re.I)
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*)", re.I)
_NEED_NO_END = re.compile(r"p|li|d[dt]|t[dhr]|[bh]r|img|col|input|meta|link|option|wbr")
_FORMATTING = re.compile(r"<([abisu]|big|code|em|font|nobr|small|strike|strong|tt)\b", re.I)
_ALERTS = {"info": "note", "success": "tip", "warning": "warning", "danger": "caution"}


def sanitise(html: str) -> str:
    _refuse_deep_nesting(html)
    return nh3.clean(
        html,
        tags=_TAGS,
        clean_content_tags={"script", "style", "title", "iframe", "svg"},
        attributes=_ATTRIBUTES,
        attribute_filter=_attribute,
        url_schemes={"http", "https", "mailto", "data"},
    ).replace(OURS, "")


def sanitise_untrusted(html: str) -> str:
    """Also bounds the work for HTML that is crafted to get past the count of open tags.

    A parser reopens every unclosed formatting tag in each later element, so the two multiply.
    """
    tags = html.count("<")
    if tags > limits.STRANGERS_TAGS or tags * len(_FORMATTING.findall(html)) > 1_000_000:
        raise limits.Unreadable("The HTML has too many tags.")
    return sanitise(html)


def _attribute(tag: str, name: str, value: str) -> str | None:
    if name in ("class", "id", "data-slot"):
        if value.startswith(OURS):
            return value
        # Bootstrap's alerts are how notebooks have always made a callout.
        alert = re.search(r"\balert-(info|success|warning|danger)\b", value)
        if alert and (tag, name) == ("div", "class"):
            return f"callout callout-{_ALERTS[alert[1]]}"
        return None
    if name == "src":
        return value if value.startswith(OURS) or _INLINE_IMAGE.match(value) else None
    if name == "href":
        return value if _LINK.match(value) else None
    return value


def _refuse_deep_nesting(html: str) -> None:
    """Refuses deeply nested HTML. An HTML parser's time grows with the square of the depth."""
    unclosed: Counter[str] = Counter()
    depth = 0
    for tag in _TAG.finditer(html):
        name = tag[2].lower()
        if _NEED_NO_END.fullmatch(name) or (tag[1] and not unclosed[name]):
            continue
        step = -1 if tag[1] else 1
        unclosed[name] += step
        depth += step
        if depth > limits.HTML_DEPTH:
            raise limits.Unreadable(f"HTML is nested more than {limits.HTML_DEPTH} deep.")
