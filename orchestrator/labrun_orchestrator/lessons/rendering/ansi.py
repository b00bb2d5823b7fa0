"""Terminal text as HTML."""

import re
from functools import lru_cache
from html import escape
from itertools import groupby

from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem
from rich.style import Style

_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?"
_PIECE = re.compile(rf"({_ESCAPE}|[\r\n\x08])")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,60}m")
_CONTROL = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]")


def ansi_html(text: str) -> str:
    """Colours become classes. `\\r` and backspace move the cursor, and later text overwrites."""
    if not re.search(r"[\x1b\r\x08]", text):
        return escape(_CONTROL.sub("", text), quote=False)
    html: list[str] = []
    characters: list[str] = []
    classes: list[str] = []
    style, column = Style.null(), 0
    for piece in _PIECE.split(text):
        if piece == "\n":
            html += [_line(characters, classes), "\n"]
            characters, classes, column = [], [], 0
        elif piece == "\r":
            column = 0
        elif piece == "\x08":
            # Jupyter removes the character, and Keras' progress bars count on that.
            if column and column == len(characters):
                del characters[-1], classes[-1]
            column = max(column - 1, 0)
        elif piece in ("\x1b[K", "\x1b[0K", "\x1b[2K"):
            column = 0 if piece == "\x1b[2K" else column
            del characters[column:], classes[column:]
        elif _COLOUR_CODE.fullmatch(piece):
            style = _restyled(style, piece)
        elif piece and piece[0] != "\x1b":
            piece = _CONTROL.sub("", piece)
            characters[column : column + len(piece)] = piece
            classes[column : column + len(piece)] = [_classes(style)] * len(piece)
            column += len(piece)
    return "".join(html) + _line(characters, classes)


def _line(characters: list[str], classes: list[str]) -> str:
    html, start = [], 0
    for names, run in groupby(classes):
        end = start + len(list(run))
        text = escape("".join(characters[start:end]), quote=False)
        html.append(f'<span class="{names}">{text}</span>' if names else text)
        start = end
    return "".join(html)


@lru_cache(maxsize=1024)
def _restyled(style: Style, code: str) -> Style:
    decoder = AnsiDecoder()
    decoder.style = style
    decoder.decode_line(code)
    return decoder.style


@lru_cache(maxsize=1024)
def _classes(style: Style) -> str:
    names = [name for name in ("bold", "dim", "italic", "underline") if getattr(style, name)]
    names += _colour(style.color, "") + _colour(style.bgcolor, "bg-")
    return " ".join(f"ansi-{name}" for name in names)


def _colour(colour: Color | None, prefix: str) -> list[str]:
    number = colour.downgrade(ColorSystem.STANDARD).number if colour else None
    if number is None:
        return []
    return [f"{prefix}{'bright-' if number > 7 else ''}{_COLOURS[number % 8]}"]
