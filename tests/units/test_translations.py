import re

import pytest
from babel.messages.extract import DEFAULT_KEYWORDS, extract_from_dir
from babel.messages.pofile import read_po
from labrun_orchestrator.languages import CATALOGUES, DEFAULT, LANGUAGES
from support.places import ROOT

PLACEHOLDER = re.compile(r"%\(\w+\)\w|\{\w+\}|%")
TRANSLATED = sorted(set(LANGUAGES) - {DEFAULT})


@pytest.fixture(scope="module")
def messages():
    methods = [("**.py", "python"), ("templates/**.html", "jinja2")]
    folders = (ROOT / "orchestrator" / "labrun_orchestrator", ROOT / "web" / "labrun_web")
    found = (
        each for f in folders for each in extract_from_dir(f, methods, keywords=DEFAULT_KEYWORDS)
    )
    return {each[2] for each in found}


@pytest.mark.parametrize("language", TRANSLATED)
def test_every_message_is_translated_with_its_placeholders(messages, language):
    with (CATALOGUES / f"{language}.po").open("rb") as file:
        catalogue = {each.id: each.string for each in read_po(file) if each.id}
    assert set(catalogue) == messages, "run scripts/update_translations"
    for english, translation in catalogue.items():
        wanted = set(PLACEHOLDER.findall(english if isinstance(english, str) else english[0]))
        for form in [translation] if isinstance(translation, str) else translation:
            assert form and set(PLACEHOLDER.findall(form)) == wanted, english


@pytest.mark.parametrize("language", TRANSLATED)
def test_the_lab_has_its_own_lines_in_every_language(language):
    def names(code):
        lines = (ROOT / "lab_image/labrun_lab/system/notices" / code).read_text().splitlines()
        return [line.partition("=")[0] for line in lines]

    assert names(language) == names(DEFAULT)
