"""course.yaml."""

import posixpath
import re
from dataclasses import dataclass, field

from .limits import Unreadable
from .model import Visibility
from .text import load_yaml, storable, string_at

_KEYS = ("title", "language", "lang", "exclude", "visibility", "workdir")


@dataclass
class Settings:
    title: str = ""
    language: str | None = None
    exclude: list[str] = field(default_factory=list)
    visibility: Visibility = "public"
    workdir: str | None = None
    warnings: list[tuple[int | None, str]] = field(default_factory=list)


def read_settings(text: str) -> Settings:
    def line(key: str) -> int | None:
        found = re.search(rf"^{re.escape(key)}\s*:", text, re.M)
        return text.count("\n", 0, found.start()) + 1 if found else None

    data = load_yaml(text) or {}
    if not isinstance(data, dict):
        raise Unreadable("It must hold lines such as `title: Statistics`.", 1)
    settings = Settings(string_at(data, "title").strip())
    for key, value in data.items():
        values = value if key == "exclude" and isinstance(value, list) else [value]
        if key not in _KEYS:
            settings.warnings.append((line(key), f"The setting {storable(key)} is unknown."))
        elif not all(isinstance(item, str) for item in values):
            raise Unreadable(f"`{key}` must be text.", line(key))
        elif key == "exclude":
            settings.exclude = [pattern for pattern in values if pattern]
        elif key == "visibility":
            if value not in ("public", "accounts"):
                raise Unreadable("`visibility` must be `public` or `accounts`.", line(key))
            settings.visibility = value
        elif key == "workdir" and value:
            settings.workdir = workdir(storable(value), "", line(key))
        elif key in ("language", "lang"):
            settings.language = language_tag(value)
            if value and not settings.language:
                settings.warnings.append((line(key), "Give the language as a code, such as `de`."))
    return settings


def language_tag(text: str) -> str | None:
    tag = text.strip().replace("_", "-")
    return tag if re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}", tag) else None


def workdir(text: str, folder: str, line: int | None = 1) -> str:
    """From `folder`, which holds the file that says it, or with `/` from the course's top."""
    path = posixpath.normpath(text.lstrip("/") if text[:1] == "/" else posixpath.join(folder, text))
    if path.split("/")[0] == "..":
        raise Unreadable(f"`workdir: {text}` is outside the course's folder.", line)
    return "" if path == "." else path
