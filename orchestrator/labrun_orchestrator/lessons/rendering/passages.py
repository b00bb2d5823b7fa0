"""A passage's tokens as sanitised HTML with slots."""

import re
from collections.abc import Sequence
from html import escape, unescape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from labrun_orchestrator.lessons.markdown.anchors import slug
from labrun_orchestrator.lessons.markdown.maths import maths_html
from labrun_orchestrator.lessons.markdown.passage import Passage
from labrun_orchestrator.lessons.markdown.tags import Attributes, rewrite_tags, start_tag
from labrun_orchestrator.lessons.model import Html, Slot
from labrun_orchestrator.lessons.rendering.highlight import highlight
from labrun_orchestrator.lessons.rendering.links import ELSEWHERE, Links
from labrun_orchestrator.lessons.rendering.sanitise import OURS, sanitise, sanitise_untrusted

_STOCK = MarkdownIt()
_SLOT = re.compile(r'<(?:div|span) data-slot="(\d+)"></(?:div|span)>')
_REFERENCES = {"ref", "numref", "eq", "doc", "download", "any"}
_ROLE_TAGS = {"sub": "sub", "sup": "sup", "kbd": "kbd", "subscript": "sub", "superscript": "sup"}
_PLAIN_ROLES = {"index", "term", "abbr", "guilabel", "menuselection", "cite", "cite:p", "cite:t"}
_CODE_ROLES = {"code", "file", "command", "samp", "func", "class", "meth", "mod", "attr", "obj"}
_HTML_MATHS = re.compile(
    r"<(code|pre|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>"
    r"|\$\$([^$<]+)\$\$|\$([^\s$<](?:[^$<]*[^\s$<])?)\$(?!\d)",
    re.S,
)
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


class Renderer:
    """One passage's renderer. Without `links`, it makes no slots, ids or links to local files."""

    def __init__(self, passage: Passage, links: Links | None) -> None:
        self.passage = passage
        self.links = links
        self.slots: list[Slot] = []
        self.line = 0
        self.in_link = False

    def parts(self) -> list[Html | Slot]:
        clean = sanitise if self.links else sanitise_untrusted
        pieces = _SLOT.split(clean(self._tokens(self.passage.tokens)))
        parts: list[Html | Slot] = []
        for number, piece in enumerate(pieces):
            if number % 2:
                parts.append(self.slots[int(piece)])
            elif piece:
                parts.append(Html(html=piece))
        kept = set(map(int, pieces[1::2]))
        if lost := [slot for number, slot in enumerate(self.slots) if number not in kept]:
            self.passage.fault(0, "An HTML tag or comment that is never closed hides what follows.")
            parts += [slot for slot in lost if slot.type != "label"]
        return parts

    def html(self, html: str) -> str:
        """HTML that is not part of any Markdown."""
        return sanitise_untrusted(rewrite_tags(html, self._tag))

    def _tokens(self, tokens: Sequence[Token]) -> str:
        return "".join(self._token(tokens, index) for index in range(len(tokens)))

    def _token(self, tokens: Sequence[Token], index: int) -> str:
        token = tokens[index]
        if token.map:
            self.line = token.map[0]
        match token.type:
            case "inline":
                children = token.children or []
                box = _BOXES.get(token.content[:4])
                if box and index > 1 and tokens[index - 2].type == "list_item_open":
                    children[0].content = box + children[0].content[4:]
                return self._tokens(children)
            case "text":
                return escape(token.content, quote=False)
            case "softbreak" | "hardbreak":
                self.line += 1
                return "\n" if token.type == "softbreak" else "<br>\n"
            case "markup":
                return token.content
            case "html_block":
                return html_maths(rewrite_tags(token.content, self._tag))
            case "html_inline":
                return rewrite_tags(token.content, self._tag)
            case "code_inline":
                return f"<code>{escape(token.content)}</code>"
            case "fence":
                return _listing(token.meta["fence"].body, token.meta["fence"].name)
            case "shown_code" | "code_block":
                return _listing(token.content, token.info)
            case "math_inline" | "math_inline_double":
                self.line += token.content.count("\n")
                return _id(token) + maths_html(token.content, display=token.type != "math_inline")
            case "link_open":
                self.in_link = True
                attributes = {name: str(value) for name, value in token.attrs.items()}
                opening, text = self._link(attributes, self.line)
                return opening + (escape(text) if tokens[index + 1].type == "link_close" else "")
            case "link_close":
                self.in_link = False
                return "</a>"
            case "image":
                attributes = {name: str(value) for name, value in token.attrs.items()}
                alt = attributes.get("alt") or token.content
                return self._image(attributes | {"alt": alt}, self.line)
            case "table_open":
                return f'<div class="{OURS}table-scroll"><table>'
            case "table_close":
                return "</table></div>"
            case "th_open" | "td_open" if token.attrs:
                side = str(token.attrs["style"]).removeprefix("text-align:")
                return f'<{token.tag} class="{OURS}align-{side}">'
            case "block" | "blank":
                # A block that was dropped from the lesson has no id.
                key = token.meta[token.type].id
                return self._slot(Slot(type=token.type, key=key)) if key else ""
            case "label":
                slot = Slot(type="label", key=token.content)
                return self._slot(slot) if self.links else token.content.capitalize()
            case "myst_role":
                return self._role(token.meta["name"], token.content)
            case "myst_target":
                return _id(token)
            case "myst_line_comment" | "myst_block_break" | "footnote_anchor":
                return ""
            case "footnote_ref":
                anchor = slug(f"fn-{token.meta['label']}")
                return f'<sup><a href="#{anchor}">{token.meta["id"] + 1}</a></sup>'
            case "footnote_block_open":
                return f'<ol class="{OURS}footnotes">'
            case "footnote_open":
                return f"<li>{_id(token, 'anchor')}"
            case "footnote_close":
                return "</li>"
            case "footnote_block_close":
                return "</ol>"
        return str(_STOCK.renderer.renderToken(tokens, index, _STOCK.options, {}))  # type: ignore[attr-defined]

    def _slot(self, slot: Slot) -> str:
        self.slots.append(slot)
        tag = "div" if slot.type == "block" else "span"
        return f'<{tag} data-slot="{OURS}{len(self.slots) - 1}"></{tag}>'

    def _tag(self, name: str, attributes: Attributes, line: int) -> str | None:
        if name == "a" and "href" in attributes:
            return self._link(attributes, self.line + line)[0]
        if name == "img":
            return self._image(attributes, self.line + line)
        if name in ("iframe", "video", "audio", "source", "embed") and attributes.get("src"):
            # Pages embed nothing from elsewhere, but the learner can still get to it.
            opening, _ = self._link({"href": attributes["src"]}, self.line + line)
            return f"{opening}{escape(attributes['src'])}</a><{name}>"
        return None

    def _link(self, attributes: Attributes, line: int) -> tuple[str, str]:
        url = re.sub("^//", "https://", attributes.pop("href").strip())
        href, text = self.links.link(url, self.passage, line) if self.links else (url, url)
        return start_tag("a", attributes | ({"href": href} if href else {})), text

    def _image(self, attributes: Attributes, line: int) -> str:
        url, alt = attributes.get("src", "").strip(), attributes.get("alt", "")
        if url.startswith("data:"):
            return start_tag("img", attributes | {"alt": alt})
        if ELSEWHERE.match(url) and not url.startswith("attachment:"):
            text = escape(alt or url)
            return text if self.in_link else f"{self._link({'href': url}, line)[0]}{text}</a>"
        source = self.links.image(url, self.passage, line) if self.links else None
        if source is None:
            return escape(alt or url)
        return start_tag("img", attributes | {"src": OURS + source, "alt": alt})

    def _role(self, name: str, content: str) -> str:
        titled = re.fullmatch(r"(.*\S)\s*<([^<>]+)>", content)
        title, goal = titled.groups() if titled else ("", content)
        if name == "math":
            return maths_html(content, display=False)
        if name in _ROLE_TAGS:
            return f"<{_ROLE_TAGS[name]}>{escape(content)}</{_ROLE_TAGS[name]}>"
        if name in _REFERENCES and self.links:
            find = self.links.link if name in ("doc", "download", "any") else self.links.reference
            href, text = find(goal, self.passage, self.line)
            text = f"({text})" if name == "eq" else text
            return f"{start_tag('a', {'href': href} if href else {})}{escape(title or text)}</a>"
        if name in _PLAIN_ROLES:
            return escape(title or content)
        if name.removeprefix("py:") not in _CODE_ROLES:
            self.passage.warn(
                self.line, f"The role {{{name}}} is unknown; its text is shown as is."
            )
        return f"<code>{escape(title or content)}</code>"


def html_maths(html: str) -> str:
    """Typesets maths inside HTML. Jupyter also typesets dollars inside HTML."""

    def typeset(match: re.Match[str]) -> str:
        tex = match[2] or match[3]
        return maths_html(unescape(tex), display=bool(match[2])) if tex else match[0]

    return _HTML_MATHS.sub(typeset, html) if "$" in html else html


def _listing(source: str, language: str) -> str:
    code = highlight(source.rstrip("\n"), language, class_prefix=OURS)
    return f'<pre class="{OURS}highlight"><code>{code}</code></pre>\n'


def _id(token: Token, key: str = "id") -> str:
    return f'<span id="{OURS}{token.meta[key]}"></span>' if key in token.meta else ""
