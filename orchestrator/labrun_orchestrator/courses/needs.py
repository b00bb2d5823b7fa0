"""Which lessons a course's data is for, so that a closed lesson's can be held back."""

import fnmatch
import html
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from labrun_orchestrator.lessons.folder import steps_to
from labrun_orchestrator.lessons.model import Html, Lesson
from labrun_orchestrator.storage.tables import VersionFile

_PATH = re.compile(r"[\w./-]+", re.ASCII), re.compile(r"[\w./-]+")
"""Twice, since Chinese puts no space around a file's name, which may itself be Chinese."""
_QUOTED = re.compile(r"""(?=["']([^"'\n]{1,300})["'])""")
_IMPORTED = re.compile(r"^[ \t]*(?:from|import)[ \t]+([\w., \t]+)", re.MULTILINE)
_TAG = re.compile("<[^<>]*>")
_SET_AS_CODE = re.compile("<code>([^<>]{1,300})</code>")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[sd]|\$\w+|\*+")
_TYPED_COMMAND = re.compile(r"^[ \t]*[!%].*", re.MULTILINE)
_MAX_PATTERNS = 100

_Users = dict[str, set[str]]


def lessons_by_file(lessons: Mapping[str, Lesson], files: Iterable[VersionFile]) -> _Users:
    """Gives the ids of the lessons that each path is for. With none, it is for all.

    The first of these that has any decides: the lesson whose notebook it is; those that name it,
    also by a glob; the one called like it; those with a template that fits it; and then, from the
    nearest folder above it, those that lie in that folder, and those that name it.
    """
    digests = {file.path: file.sha256 for file in files}
    by_digest, by_name = defaultdict(list), defaultdict(list)
    for path, digest in digests.items():
        by_digest[digest].append(path)
    for place in {step for path in digests for step in steps_to(path)}:
        by_name[posixpath.basename(place)].append(place)

    own = {lesson.file: {lesson_id} for lesson_id, lesson in lessons.items()}
    naming: _Users = defaultdict(set)
    lying: _Users = defaultdict(set)
    fitting: _Users = defaultdict(set)
    for lesson_id, lesson in lessons.items():
        mentions = _mentions(lesson)
        named = [lesson.included, *(_meant(each, lesson, by_name) for each in mentions)]
        named += [_nearest(by_digest.get(digest, []), lesson) for digest in lesson.assets]
        fitted = [_fitting(each, lesson, digests) for each in _patterns(mentions, "{%$")]
        # A glob that found only some of its files would give a wrong result, and no error.
        named += [_fitting(each, lesson, digests) for each in _patterns(mentions, "*")]
        for users, groups in ((naming, named), (lying, [steps_to(lesson.path)]), (fitting, fitted)):
            for place in (*group for group in groups):
                users[place].add(lesson_id)

    def lessons_for(path: str) -> set[str]:
        found = [own.get(path), naming[path], lying[posixpath.splitext(path)[0]], fitting[path]]
        found += [
            users[each] for each in reversed(steps_to(path)[:-1]) for users in (lying, naming)
        ]
        return next(filter(None, found), set())

    return {path: lessons_for(path) for path in digests}


def _mentions(lesson: Lesson) -> set[str]:
    """Everything in it that could be a path. A bare word counts only in a command."""
    code = {"cell": "", "command": ""}
    for block in lesson.blocks:
        kind = "command" if block.syntax == "bash" else "cell"
        code[kind] += f"{block.source}\n{block.solution or ''}\n{block.check or ''}\n"
    commands = "\n".join([code["command"], *_TYPED_COMMAND.findall(code["cell"])])
    pages = " ".join(part.html for part in lesson.parts if isinstance(part, Html))
    text = "\n".join([*code.values(), html.unescape(_TAG.sub("", pages))])
    words = {word.rstrip(".") for pattern in (*_PATH, _QUOTED) for word in pattern.findall(text)}
    found = {word for word in words if "." in word or "/" in word}
    found |= {html.unescape(each) for each in _SET_AS_CODE.findall(pages) if "." in each}
    found |= {*commands.split(), *_QUOTED.findall("\n".join(code.values()))}
    modules = re.findall(r"[\w.]+", " ".join(_IMPORTED.findall(text)))
    found |= {f"{module.replace('.', '/')}.py" for module in modules}
    return found | {lesson.database or ""}


def _patterns(mentions: set[str], signs: str) -> list[str]:
    """Globs for such as `data/day_{n}.csv`. One that has only an ending says too little."""
    varying = (each.lstrip("./") for each in sorted(mentions) if set(signs) & set(each))
    globs = (_PLACEHOLDER.sub("*", each) for each in varying)
    return [each for each in globs if re.fullmatch(r"\w[\w./*-]*", each)][:_MAX_PATTERNS]


def _fitting(pattern: str, lesson: Lesson, paths: Collection[str]) -> list[str]:
    return _nearest(fnmatch.filter(paths, pattern) + fnmatch.filter(paths, f"*/{pattern}"), lesson)


def _meant(mention: str, lesson: Lesson, by_name: Mapping[str, list[str]]) -> list[str]:
    """The files or folders that a mention may mean, since code may join it to any folder."""
    path = posixpath.normpath(mention).lstrip("./")
    alike = by_name.get(posixpath.basename(path), [])
    exact = posixpath.normpath(posixpath.join(lesson.workdir, mention))
    if exact in alike:
        return [exact]
    return _nearest([each for each in alike if f"/{each}".endswith(f"/{path}")] or alike, lesson)


def _nearest(paths: list[str], lesson: Lesson) -> list[str]:
    shared = {path: len(os.path.commonpath([path, lesson.path])) for path in paths}
    most = max(shared.values(), default=0)
    return [path for path, length in shared.items() if length == most]
