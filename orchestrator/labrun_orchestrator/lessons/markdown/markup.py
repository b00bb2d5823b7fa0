"""The tokens that the reader adds to markdown-it's own."""

from markdown_it.token import Token

from labrun_orchestrator.lessons.rendering.sanitise import OURS


def markup(html: str) -> Token:
    """Our own HTML, whose classes will pass the sanitiser. It must hold no author's text."""
    return Token("markup", "", 0, content=html.replace('class="', f'class="{OURS}'))


def inline(text: str, line: int) -> Token:
    return Token("inline", "", 0, content=text, map=[line, line + 1], children=[])


def label(key: str) -> Token:
    return Token("label", "", 0, content=key)


def target(name: str) -> Token:
    return Token("myst_target", "", 0, content=name)


def shown_code(source: str, language: str) -> Token:
    return Token("shown_code", "", 0, content=source, info=language)


def first_line(token: Token) -> int:
    return token.map[0] if token.map else 0


def folded(tokens: list[Token]) -> list[Token]:
    summary = [markup('<details class="fold"><summary>'), label("details"), markup("</summary>")]
    return [*summary, *tokens, markup("</details>")]
