"""The interface's languages."""

import functools
import gettext
import io
from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

LANGUAGES = {"de": "Deutsch", "en": "English", "zh": "中文"}
DEFAULT = "en"
CATALOGUES = Path(__file__).parent / "locale"


def supported(tag: str | None) -> str | None:
    """`de-AT` and `zh_CN` give `de` and `zh`."""
    language = (tag or "").strip().replace("_", "-").split("-")[0].lower()
    return language if language in LANGUAGES else None


@functools.cache
def translations(language: str) -> gettext.NullTranslations:
    """Compiles a catalogue on first use, so that there is no built one to go stale."""
    if language == DEFAULT:
        return gettext.NullTranslations()
    with (CATALOGUES / f"{language}.po").open("rb") as source:
        write_mo(compiled := io.BytesIO(), read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


def translate(language: str, message: str, **values: object) -> str:
    return translations(language).gettext(message) % values
