"""Whether a learner's answer is the one that the author expects."""

import re
import unicodedata
from fractions import Fraction

_MINUS = str.maketrans("−–—‐‑", "-----")
_LONGEST_NUMBER = 100
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_FRACTION = re.compile(r"[+-]?\d+ ?[/⁄] ?0*[1-9]\d*")


def agrees(answer: str, expected: str) -> bool:
    """Numbers agree by exact value. Anything else agrees by its text, case and spacing aside."""
    answer, expected = _normal(answer), _normal(expected)
    given, wanted = _number(answer), _number(expected)
    if given is not None and wanted is not None:
        return given == wanted
    return _squeezed(answer) == _squeezed(expected)


def _normal(text: str) -> str:
    # NFKC makes a Chinese keyboard's full-width digits plain, but would also make 10² into 102.
    text = re.sub("[²³¹⁰⁴-⁹⁻]+", r"^\g<0>", text)
    text = re.sub("(?<=\\d)[¼-¾⅐-⅞]", r"+\g<0>", text)
    text = unicodedata.normalize("NFKC", text).translate(_MINUS).casefold()
    return " ".join(re.sub(r"(?<=\d)。(?=\d)", ".", text).split())


def _number(text: str) -> Fraction | None:
    """Parses a number. A lone comma or point is always the decimal mark, so 1,000 is one."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = re.sub(r"^([+-]) ", r"\1", text)
    if _DECIMAL.fullmatch(text):
        return Fraction(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return Fraction(text.replace(grouped[1], "").replace(",", "."))
    if _FRACTION.fullmatch(text):
        return Fraction(text.replace(" ", "").replace("⁄", "/"))
    return None


def _squeezed(text: str) -> str:
    """Normalises spaces and numbers.

    So that `1,50 m` is `1.5m`. A space between two digits or two letters still counts.
    """
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    text = re.sub(
        r"(?<![\d.])(\d+)\.(\d+)(?![\d.])", lambda m: f"{m[1]}.{m[2].rstrip('0')}".rstrip("."), text
    )
    return re.sub(r"(?<=\W) | (?=\W)|(?<=\d) (?=\D)", "", text)
