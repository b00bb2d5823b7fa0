import hashlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from labrun_orchestrator.errors import Refusal, TooLarge
from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.course import is_course, read_course
from reading import ROOT, SAMPLES, cell, course_of, notebook, page


def test_lessons_sort_by_number_and_other_files_are_data(tmp_path):
    names = ["10 b.md", "2 a.md", "3/线.md", "3/x.csv", "LICENSE.md", ".git/a.md", "__pycache__/a"]
    course = course_of(tmp_path, dict.fromkeys(names, "x") | {"requirements.txt": "rich\r\n"})
    found = [(lesson.path, lesson.module, lesson.workdir) for lesson in course.lessons]
    assert found == [("2 a", "", ""), ("3/线", "3", "3"), ("10 b", "", "")]
    assert list(course.files) == ["3/x.csv", "LICENSE.md"]
    assert (course.environment.pip, course.lessons[0].language) == ("rich\n", None)


def test_settings(tmp_path):
    settings = "title: 1.10\nlanguage: no\nvisibility: accounts\nworkdir: data\n"
    files = {
        "course.yaml": settings + "exclude: [drafts/, '*.key', /b.md]\ncolour: red",
        "m/a.md": "---\nworkdir: ..\nlang: zh_CN\n---\n",
        **dict.fromkeys(["m/b.md", "b.md", "m/drafts/c.md", "m/x.key"], "x"),
    }
    course = course_of(tmp_path, files)
    assert (course.title, course.visibility, course.files) == ("1.10", "accounts", {})
    found = [(lesson.path, lesson.language, lesson.workdir) for lesson in course.lessons]
    assert found == [("m/a", "zh-CN", ""), ("m/b", "no", "data")]
    assert list(map(str, course.problems)) == [
        "course.yaml:6: warning: The setting colour is unknown."
    ]


@pytest.mark.parametrize("line", ["visibility: private", "workdir: ../..", "a: b: c", "title: [a]"])
def test_broken_settings_refuse_the_course(tmp_path, line):
    with pytest.raises(Refusal, match=r"course\.yaml:2: "):
        course_of(tmp_path, {"course.yaml": f"language: de\n{line}\n", "a.md": "x"})


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("b.md", "a\nGröße".encode("latin-1"), 2, "UTF-8"),
        ("b.md", "---\nlang: de\ntitle: a: b\n---\n", 3, "YAML"),
        ("b.md", "---\nworkdir: ..\n---\n", 1, "outside"),
        ("b.md", "a\n\n" + "> " * 200, 3, "nested"),
        ("b.md", "<div>" * 2000, None, "nested"),
        ("b.md", "a" * (limits.TEXT_BYTES + 1), None, "larger than 2 MB"),
        ("b.ipynb", '{\n"cells": [\n', 3, "ends too early"),
        ("b.ipynb", "{\n<<<<<<< HEAD\n", 2, "merge conflict"),
        ("b.ipynb", '{"nbformat": 5}', 1, "format 5"),
        ("b.ipynb", "[" * 100_000, None, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_and_the_others_load(tmp_path, name, content, line, cause):
    course = course_of(tmp_path, {"a.md": "x", name: content})
    (problem,) = course.problems
    assert (problem.severity, problem.file, problem.line) == ("error", name, line)
    assert cause in problem.message
    assert ([lesson.file for lesson in course.lessons], course.files) == (["a.md"], {})


def test_whole_courses_that_are_refused(tmp_path, monkeypatch):
    with pytest.raises(Refusal, match="not a folder"):
        read_course(tmp_path / "none", max_bytes=1)
    with pytest.raises(Refusal, match="no lessons"):
        course_of(tmp_path, {"x.csv": "12345"})
    assert course_of(tmp_path, {"a.md": "a long lesson"}, max_bytes=5).files == {"x.csv": b"12345"}
    with pytest.raises(TooLarge, match="exclude"):
        read_course(tmp_path, max_bytes=4)
    monkeypatch.setattr(limits, "FILES", 1)
    with pytest.raises(TooLarge, match="more than 1 files"):
        read_course(tmp_path, max_bytes=5)


def test_a_readme_alone_is_no_course(tmp_path):
    (tmp_path / "README.md").touch()
    assert not is_course(tmp_path)
    (tmp_path / "a.ipynb").touch()
    assert is_course(tmp_path)


def test_symlinks_stay_inside_and_special_files_are_ignored(tmp_path):
    folder = tmp_path / "course"
    folder.mkdir()
    (tmp_path / "outside").write_text("x")
    for name, goal in {"out": "../outside", "loop": ".", "env": ".env", "in": "run.sh"}.items():
        (folder / name).symlink_to(goal)
    os.mkfifo(folder / "pipe.md")
    (folder / "run.sh").touch(0o755)
    course = course_of(folder, {"a.md": "![](../outside)", ".env": "x"})
    assert set(course.files) == course.executables == {"in", "run.sh"}
    assert course.assets == {}
    assert "outside the course" in course.problems[0].message


def test_links_and_images(tmp_path):
    text = (
        "[a](<../线 2.ipynb#Part-Two>) ![b](../img/u\u0308.png){alt='It is'} [c](data.csv)\n"
        '<img src="https://example.org/r.png" alt="far"> {ref}`goal`\n[d](gone.md)'
    )
    files = {
        "m/a.md": text,
        "m/b.md": "(goal)=\n## Aim",
        "m/data.csv": "1",
        "img/ü.png": "2",
        "线 2.ipynb": notebook(cell("markdown", "## Part Two")),
    }
    course = course_of(tmp_path, files)
    html = page(course.lessons[0]).replace(' rel="noopener noreferrer"', "")
    one, two = (hashlib.sha256(data).hexdigest() for data in (b"1", b"2"))
    assert '<a href="/lessons/c/%E7%BA%BF%202#part-two">a</a>' in html
    assert f'<img src="/assets/c/{two}/%C3%BC.png" alt="It is">' in html
    assert f'<a href="/assets/c/{one}/data.csv">c</a>' in html
    assert '<a href="https://example.org/r.png">far</a>' in html
    assert '<a href="/lessons/c/m/b#goal">Aim</a>' in html
    assert course.assets == {one: b"1", two: b"2"}
    assert [(p.file, p.line) for p in course.problems] == [("m/a.md", 3)]


RESAVED = {
    "bom": lambda text, _: "\ufeff" + text,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "no last newline": lambda text, _: text.rstrip("\n"),
    "compact json": lambda text, ending: json.dumps(json.loads(text)) if ending != ".md" else text,
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_resaved_lessons_read_the_same(tmp_path, resave):
    def read(course):
        lines = {"blocks": {"__all__": {"line", "check_line"}}}
        return [lesson.model_dump(exclude=lines) for lesson in course.lessons]

    files = {p.name: resave(p.read_text("utf-8"), p.suffix) for p in SAMPLES.glob("0*")}
    files |= {f"data/{p.name}": p.read_bytes() for p in SAMPLES.glob("data/*")}
    original = read_course(SAMPLES, name="c", max_bytes=10**6)
    assert read(course_of(tmp_path, files)) == read(original)


def test_the_samples_are_sound():
    course = read_course(SAMPLES, max_bytes=10**6)
    assert course.problems == []
    assert [lesson.language for lesson in course.lessons] == ["en", "de", "zh", "en"]
    for lesson in course.lessons:
        assert lesson.blanks
        assert [bool(b.solution and b.check) for b in lesson.blocks if b.exercise] == [True]


def test_the_script_reproduces_the_samples_data(tmp_path):
    def dump(file):
        with closing(sqlite3.connect(file)) as database:
            return list(database.iterdump())

    script = ROOT / "scripts/simulate_hires.py"
    made = subprocess.check_output([sys.executable, script, tmp_path / "hires.db"])
    assert made == (SAMPLES / "data/hires.csv").read_bytes()
    assert dump(tmp_path / "hires.db") == dump(SAMPLES / "data/hires.db")
