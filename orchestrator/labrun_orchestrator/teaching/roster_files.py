"""Reads a list of people as Moodle, Canvas and spreadsheets save it."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import chardet
import openpyxl

from labrun_orchestrator.accounts.credentials import normal_email
from labrun_orchestrator.errors import N_, Refusal, TooLarge
from labrun_orchestrator.settings import MB
from labrun_orchestrator.teaching.roster_columns import Columns, find_columns

MAX_PEOPLE = 1000
MAX_NAME = 100
_MAX_ROWS = 5000
_MAX_COLUMNS = 300
_MAX_SHEETS = 10
_MAX_UNPACKED = 30 * MB
_ROWS_ABOVE_HEADER = 30
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030")
_WITH_MAC_LINE_ENDS = (*_ENCODINGS, "mac-roman")  # Elsewhere it would pass for some of cp1252.
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_CHINESE = re.compile("[\u3400-\u9fff]+")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.I)
_NOBODY = re.compile(
    r"points possible|mögliche punkte|满分|可能的分数|student, test|test student|testteilnehmer"
    r"|(total|summe|gesamt|anzahl|overall average)(\W*\d.*|\W*)|(合计|总计|总人数|共\s*\d).*",
    re.I,
)
"""Canvas's rows for points and for its test account, and a sum below the list."""

_Table = list[list[str]]
_Found = tuple[_Table, int, Columns]
"""A table, the number of its row of headings, and what those mean."""


@dataclass(frozen=True)
class Listing:
    """One person in a file."""

    row: int
    name: str
    email: str | None
    student_number: str | None


@dataclass(frozen=True)
class RosterFile:
    """What a file was understood to say."""

    people: list[Listing]
    sheet: str | None
    headings: dict[str, str]
    """The columns that were used, by what they hold."""
    skipped_rows: list[int]
    """Those below the header that have something in them, and name nobody."""


def read_roster(content: bytes) -> RosterFile:
    if content.startswith(_OLD_EXCEL):
        raise _unreadable()
    sheet, found = _from_workbook(content) if content.startswith(b"PK") else _from_csv(content)
    if found is None:
        raise Refusal(
            "no_header",
            N_(
                "No row of headings was found. The list needs a column such as “Name”, "
                "and may have “E-mail” and “Student number”."
            ),
        )
    table, header, columns = found
    if len(table) > _MAX_ROWS:
        raise _too_long()
    if columns.repeated:
        message = N_("Two columns are headed “%(heading)s”. Put the lists below each other.")
        raise Refusal("two_lists", message, heading=columns.repeated)
    rows = [(number, row) for number, row in enumerate(table, 1) if number > header and any(row)]
    people = {number: _person(number, row, columns, table[header - 1]) for number, row in rows}
    listed = _each_once(filter(None, people.values()))
    if not listed:
        raise Refusal("nobody_listed", N_("Nobody is listed below the row of headings."))
    if len(listed) > MAX_PEOPLE:
        raise _too_long()
    skipped = [number for number, person in people.items() if person is None]
    return RosterFile(listed, sheet, columns.headings(table[header - 1]), skipped)


def _from_csv(content: bytes) -> tuple[None, _Found | None]:
    """Takes the separator that gives the best header. A title above it would mislead a guess."""
    encodings = _ENCODINGS if b"\n" in content else _WITH_MAC_LINE_ENDS
    guess = chardet.detect(content, include_encodings=encodings, max_bytes=len(content) + 1)
    try:
        text = content.decode(guess["encoding"] or "utf-8")
        readings = {it: found for it in ";\t," if (found := _with_header(_table(_rows(text, it))))}
        if not readings:
            return None, None
        separator = max(readings, key=lambda each: readings[each][2].weight)
        # Below a quote that is never closed, all would be one cell, and so would one more line.
        *earlier, last = _rows(f"{text}\n.", separator)
    except UnicodeError, csv.Error:
        raise _unreadable() from None
    if last != ["."]:
        message = N_("Row %(row)d has a quotation mark that is never closed.")
        raise Refusal("open_quote", message, row=len(earlier) + 1)
    return None, readings[separator]


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _from_workbook(content: bytes) -> tuple[str | None, _Found | None]:
    """Takes the sheet that was open when it was saved, or else the first that has a list."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED:
                raise _too_long()
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sorted(shown, key=lambda sheet: sheet is not book.active)[:_MAX_SHEETS]:
            found = _with_header(table := _table(_cells(sheet)))
            if found and any(map(any, table[found[1] :])):
                return sheet.title, found
    except Refusal:
        raise
    except Exception:  # openpyxl passes on whatever a damaged file causes.
        raise _unreadable() from None
    return None, None


def _cells(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    for row in sheet.iter_rows():
        yield [_as_shown(cell) for cell in row[:_MAX_COLUMNS]]


def _as_shown(cell: Any) -> str:
    if isinstance(cell.value, int | float) and cell.value == int(cell.value):
        if abs(cell.value) >= 1e15:  # Excel has kept only the first 15 digits.
            return f"{cell.value:E}"
        is_padded = set(cell.number_format) == {"0"}
        return str(int(cell.value)).zfill(len(cell.number_format) if is_padded else 0)
    return "" if cell.value is None else str(cell.value)


def _table(rows: Iterable[list[str]]) -> _Table:
    """Has one row more than is allowed, if there is any beyond those that is not empty."""
    cells = ([tidy(cell) for cell in row[:_MAX_COLUMNS]] for row in rows)
    table = list(itertools.islice(cells, _MAX_ROWS))
    return table + list(itertools.islice(filter(any, itertools.islice(cells, _MAX_ROWS)), 1))


def tidy(text: str) -> str:
    """Puts it on one line, without what cannot be seen."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return words if words.isprintable() else "".join(filter(str.isprintable, words)).strip()


def _with_header(table: _Table) -> _Found | None:
    """Finds the first row with the most known headings that does not look like a title."""
    found = [
        (table, number, columns)
        for number, row in enumerate(table[:_ROWS_ABOVE_HEADER], 1)
        if (columns := find_columns(row, table[number:]))
    ]

    def rank(each: _Found) -> tuple[int, bool, bool]:
        row = list(filter(None, table[each[1] - 1]))
        return each[2].weight, "@" not in "".join(row), len(row) > 1

    return max(found, key=rank, default=None)


def _person(number: int, row: list[str], columns: Columns, header: list[str]) -> Listing | None:
    def cell(position: int | None) -> str:
        return row[position] if position is not None and position < len(row) else ""

    first, last, whole = cell(columns.first), cell(columns.last), cell(columns.name)
    name = _name(first, last, whole)
    email = cell(columns.email).removeprefix("mailto:")
    student_number = re.sub(r"""^'|^="(.*)"$|^(\d+)\.0$""", r"\1\2", cell(columns.student_number))
    is_named = any(map(str.isalpha, name)) or "@" in email
    if row == header or _NOBODY.fullmatch(whole or name) or not is_named:
        return None
    if _ROUNDED.fullmatch(student_number):
        raise Refusal(
            "rounded_number",
            N_(
                "Row %(row)d: the spreadsheet has rounded the student number to %(number)s. "
                "Format that column as text, and enter the numbers again."
            ),
            row=number,
            number=student_number,
        )
    if max(len(name), len(student_number)) > MAX_NAME:
        message = N_("Row %(row)d: a name or a number may have at most %(most)d characters.")
        raise Refusal("name_too_long", message, row=number, most=MAX_NAME)
    address = _address(number, email) if "@" in email else None
    has_number = any(map(str.isdigit, student_number))
    student_number = unicodedata.normalize("NFKC", student_number)
    return Listing(number, name or email, address, student_number if has_number else None)


def _name(first: str, last: str, whole: str) -> str:
    if not (first and last) and whole.count(",") == 1:  # As in "Müller, Anna".
        last, first = map(str.strip, whole.split(","))
    elif whole and not (first and last):
        first, last = "", whole
    if _CHINESE.fullmatch(joined := f"{last}{first}".replace(" ", "")):
        return joined
    return f"{first} {last}".strip()


def _address(number: int, typed: str) -> str:
    try:
        return normal_email(typed)
    except Refusal:
        message = N_("Row %(row)d: “%(text)s” is not an e-mail address.")
        raise Refusal("bad_email", message, row=number, text=typed[:MAX_NAME]) from None


def _each_once(people: Iterable[Listing]) -> list[Listing]:
    """Drops a row that repeats another. Two that have only their name in common are two people."""
    seen: dict[str, Listing] = {}
    listed = []
    for person in people:
        keys = list(filter(None, (person.email, person.student_number)))
        if (key := next((each for each in keys if each in seen), None)) is None:
            seen |= dict.fromkeys(keys, person)
            listed.append(person)
        elif vars(seen[key]) | {"row": person.row} != vars(person):
            message = N_("Rows %(first)d and %(second)d differ, and both have “%(text)s”.")
            raise Refusal("listed_twice", message, first=seen[key].row, second=person.row, text=key)
    return listed


def _unreadable() -> Refusal:
    return Refusal("bad_roster", N_("This file cannot be read. Save it as .xlsx or as CSV."))


def _too_long() -> TooLarge:
    return TooLarge("class_full", N_("A class can have %(most)d learners."), most=MAX_PEOPLE)
