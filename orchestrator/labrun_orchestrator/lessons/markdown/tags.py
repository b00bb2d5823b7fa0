"""Finds start tags in an author's HTML. The sanitiser comes later; nothing here is a guard."""

import re
from collections.abc import Callable
from html import escape
from html.parser import HTMLParser

Attributes = dict[str, str]

_START_TAG = re.compile(r"""<!--.*?(?:-->|\Z)|<[a-zA-Z](?:[^<>"']|"[^"]*"|'[^']*')*+>""", re.S)


class _StartTag(HTMLParser):
    """A parser for the name and attributes of one tag."""

    name = ""
    attributes: Attributes

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.name, self.attributes = tag, {name: value or "" for name, value in attrs}


def rewrite_tags(html: str, rewrite: Callable[[str, Attributes, int], str | None]) -> str:
    """`rewrite` gets a tag's name, attributes and line, and returns new HTML or None."""
    line = position = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal line, position
        line += html.count("\n", position, match.start())
        position = match.start()
        tag = _StartTag()
        tag.feed(match[0])
        replacement = rewrite(tag.name, tag.attributes, line) if tag.name else None
        return match[0] if replacement is None else replacement

    return _START_TAG.sub(replace, html)


def start_tag(name: str, attributes: Attributes) -> str:
    return f"<{name}" + "".join(f' {k}="{escape(v)}"' for k, v in attributes.items()) + ">"
