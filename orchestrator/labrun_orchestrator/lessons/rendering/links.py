"""Where a lesson's links and images lead on our server."""

import base64
import binascii
import hashlib
import mimetypes
import posixpath
import re
import unicodedata
from urllib.parse import quote, unquote

from labrun_orchestrator.lessons.contents.lists import Book
from labrun_orchestrator.lessons.formats import ANY_ENDING
from labrun_orchestrator.lessons.markdown.anchors import slug
from labrun_orchestrator.lessons.markdown.passage import Passage
from labrun_orchestrator.lessons.model import Course
from labrun_orchestrator.lessons.reading.draft import Draft

ELSEWHERE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:|//")


class Links:
    """The resolver of one course's links and images."""

    def __init__(
        self, course: Course, drafts: dict[str, Draft], withheld: set[str], unlisted: set[str]
    ) -> None:
        """`drafts` are by lesson path; `withheld` are files that learners do not receive.

        `unlisted` are those among them that only the table of contents leaves out.
        """
        self.unlisted = set(map(lesson_path, unlisted))
        self.course = course
        self.drafts = drafts
        self.withheld = withheld
        self.labels = {label: path for path, draft in drafts.items() for label in draft.labels}
        self.folders = {posixpath.dirname(path): path for path in reversed(drafts)}

    def link(self, url: str, passage: Passage, line: int) -> tuple[str | None, str]:
        """The address, or None if the link is broken, and a text for a link that has none."""
        if url.startswith("attachment:"):
            return self.image(url, passage, line), url
        if ELSEWHERE.match(url):
            return url, url
        own = lesson_path(passage.file)
        address, _, fragment = url.partition("#")
        if not address:
            return self._lesson(own, fragment, passage, line)
        for path in self._candidates(address, passage):
            if file := self._file(path):
                return file, url
            # Sites link to a lesson by its source, by its built page, or without an ending.
            for lesson in (re.sub(rf"({ANY_ENDING}|\.html)$", "", path, flags=re.I), path):
                if lesson in self.drafts:
                    return self._lesson(lesson, fragment, passage, line)
            if path in self.folders:
                return self._lesson(self.folders[path], "", passage, line)
        if slug(unquote(address)) in self.labels:
            return self._lesson(own, address, passage, line)
        paths = map(lesson_path, self._candidates(address, passage))
        if self.unlisted.intersection(paths):
            passage.warn(
                line, f"The link to {unquote(address)} leads out of the table of contents."
            )
        else:
            why = self._why(address, passage)
            passage.fault(line, f"The link to {unquote(address)} is broken: {why}")
        return None, url

    def reference(self, label: str, passage: Passage, line: int) -> tuple[str | None, str]:
        return self._lesson(lesson_path(passage.file), label, passage, line)

    def image(self, url: str, passage: Passage, line: int) -> str | None:
        if url.startswith("attachment:"):
            return self._attachment(url.removeprefix("attachment:"), passage, line)
        for path in self._candidates(url.partition("#")[0], passage):
            if file := self._file(path):
                return file
        passage.fault(line, f"The image {unquote(url)} is missing: {self._why(url, passage)}")
        return None

    def _lesson(
        self, path: str, fragment: str, passage: Passage, line: int
    ) -> tuple[str | None, str]:
        own = lesson_path(passage.file)
        anchor = slug(unquote(fragment)) if fragment else ""
        if path == own and anchor not in self.drafts[own].anchors:
            path = self.labels.get(anchor, own)
        draft = self.drafts[path]
        page = f"/lessons/{quote(self.course.name)}/{quote(path)}" if path != own else ""
        if anchor in ("", draft.title_anchor) or (anchor == "top" and anchor not in draft.anchors):
            return page or "#top", draft.title
        if anchor not in draft.anchors:
            passage.warn(line, f"The link is broken: {draft.file} has no #{unquote(fragment)}.")
            return page or None, unquote(fragment)
        return f"{page}#{quote(anchor)}", draft.labels.get(anchor, draft.title)

    def _attachment(self, name: str, passage: Passage, line: int) -> str | None:
        bundle = passage.attachments.get(name) or passage.attachments.get(unquote(name)) or {}
        for mime, text in bundle.items():
            try:
                data = text.encode() if text.lstrip().startswith("<") else base64.b64decode(text)
            except binascii.Error, ValueError:
                continue
            stem, ending = posixpath.splitext(unquote(name))
            return self._asset(stem + (mimetypes.guess_extension(mime) or ending), data)
        passage.fault(line, f"The attachment {unquote(name)} is missing or damaged.")
        return None

    def _asset(self, path: str, data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        self.course.assets[sha256] = data
        return self._address(path, sha256)

    def _file(self, path: str) -> str | None:
        if shared := self.course.shared.get(path):
            return self._address(path, shared.sha256)
        return self._asset(path, self.course.files[path]) if path in self.course.files else None

    def _candidates(self, address: str, passage: Passage) -> list[str]:
        book = self.drafts[lesson_path(passage.file)].context.book
        return candidates(address, passage.file, book)

    def _address(self, path: str, sha256: str) -> str:
        return f"/assets/{quote(self.course.name)}/{sha256}/{quote(posixpath.basename(path))}"

    def _why(self, address: str, passage: Passage) -> str:
        paths = self._candidates(address, passage)
        if paths[0].startswith("../"):
            return "it is outside the course's folder."
        if any(path in self.withheld for path in paths):
            return "learners do not receive that file."
        return "the course has no such file."


def lesson_path(file: str) -> str:
    return posixpath.splitext(file)[0]


def candidates(address: str, file: str, book: Book) -> list[str]:
    """The paths in the course that an address may mean. `/` is its top, or the `book`'s folder."""
    name = unicodedata.normalize("NFC", unquote(address.partition("?")[0])).replace("\\", "/")
    # The classic notebook served local files under files/.
    names = [name, name.removeprefix("/").removeprefix("files/")]
    names += [f"/{book.folder}{name}"] if name[:1] == "/" else []
    names += [f"/{book.folder}/{folder}/{name}" for folder in book.merged_folders]
    joined = (posixpath.join("/" if n[:1] == "/" else posixpath.dirname(file), n) for n in names)
    return [re.sub(r"^\.$", "", posixpath.normpath(path).lstrip("/")) for path in joined]
