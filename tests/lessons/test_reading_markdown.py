import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labrun_orchestrator.lessons.model import LABELS
from reading import course_of, lesson_of, page, sources


@pytest.mark.parametrize(
    ("info", "kind"),
    [
        ("python", "cell"),
        ("Python", "cell"),
        ("{.python .input  n=3}", "cell"),
        ("{python}", "cell"),
        ("{code-cell} ipython3", "cell"),
        ('python title="no-run"', "cell"),
        ("bash", "command"),
        ("sh", "command"),
        ("python no-run", None),
        ("{.bash .no-run}", None),
        ("{code-cell} python no-run", None),
        ("{code-block} python", None),
        ("console", None),
        ("output", None),
        ("", None),
    ],
)
def test_what_runs(tmp_path, info, kind):
    lesson = lesson_of(tmp_path, f"```{info}\nword\n```\n")
    assert [(b.kind, b.source) for b in lesson.blocks] == ([(kind, "word")] if kind else [])
    assert ("word" in page(lesson)) == (kind is None)


@pytest.mark.parametrize(
    ("transcript", "commands"),
    [
        ("$ ls\na.csv\n$ pwd\n/home", "ls\npwd"),
        ("ann@host:~/x$ ls\na", "ls"),
        ("$ echo a \\\n  b\na b", "echo a \\\n  b"),
        ("$ cat <<EOF\n> $ a\n> EOF\n$ a", "cat <<EOF\n$ a\nEOF\na"),
        ("$ for f in a\n> do echo $f\n> done\n> a", "for f in a\ndo echo $f\ndone"),
        ("$ diff a b\n> only in b", "diff a b"),
        ('$ python3 -c "\nprint(1)"\n1', 'python3 -c "\nprint(1)"'),
    ],
)
@pytest.mark.parametrize("language", ["console", "bash"])
def test_a_transcript_runs_its_commands_only(tmp_path, language, transcript, commands):
    assert sources(lesson_of(tmp_path, f"```{language}\n{transcript}\n```")) == [commands]


def test_a_python_session_is_only_shown(tmp_path):
    lesson = lesson_of(tmp_path, "```python\n>>> 1 + 1\n2\n```")
    assert lesson.blocks == []
    assert page(lesson).startswith('<pre class="highlight"><code><span class="gp">&gt;&gt;&gt;')


def test_a_fence_in_a_list_in_a_callout_keeps_its_place_and_line(tmp_path):
    text = "# T\n\n:::{tip}\n1. Do:\n\n   ```python raises\n   if x:\n       y\n   ```\n:::\n"
    lesson = lesson_of(tmp_path, text)
    assert [(b.source, b.line, b.raises) for b in lesson.blocks] == [("if x:\n    y", 6, True)]
    assert "«block»</li></ol></aside>" in page(lesson).replace("\n", "")


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            ":::{note}\nx\n:::",
            '<aside class="callout callout-note"><p class="callout-title">«note»',
        ),
        ("> [!CAUTION]\n> x", "«caution»</p><p>x</p>\n</aside>"),
        (
            "```{admonition} *Mind*\n:class: warning\nx\n```",
            'warning"><p class="callout-title"><em>',
        ),
        ("::: {.callout-tip}\n## Own\nx\n:::", '<p class="callout-title">Own</p>'),
        ("::: solution\nx\n:::", '<details class="fold"><summary>«solution»</summary><p>x'),
        ("::: challenge\n::: solution\nx\n:::\ny\n:::\nz", "</details><p>y</p>\n</aside><p>z"),
        ('<div class="alert alert-info">x</div>', '<div class="callout callout-note">x'),
        ("| a |\n| -: |\n| 1 |", '<td class="align-right">1</td>'),
        (":::{list-table}\n:header-rows: 1\n* - a\n* - b\n:::", "<th>a</th>"),
        ("a[^n]\n\n[^n]: b", '<a href="#fn-n" rel="noopener noreferrer">1</a>'),
        ("[word]{#term}", '<span id="term">word</span>'),
        ("- [x] done", "☑ done"),
        ("see setup.py", "<p>see setup.py</p>"),
        ("% of all", "<p>% of all</p>"),
        ("---\n\nafter a rule\n\n---", "<p>after a rule</p>"),
        ('<img src="data:image/png;base64,AA">\n*a*', "<em>a</em>"),
        ("$a_1 * b_1 * c<d$", '<span class="math">a_1 * b_1 * c&lt;d</span>'),
        ("So\n$$\na\n- b\n=\n$$\nand", '<span class="math math-display">a\n- b\n=</span>\nand'),
        (r"$\begin{align}a\\b\end{align}$", r'math-display">\begin{align}a\\b\end{align}<'),
        (
            r"\begin{eqnarray}a&=&b\label{x}\end{eqnarray}",
            r"{darray}{rcl}a&amp;=&amp;b\end{darray}",
        ),
        (r"\\(x\\) \[1\]", '<span class="math">x</span> [1]'),
        ("<center>$x^2$</center>", '<span class="math">x^2</span>'),
        ("$5 and $10, $HOME or `$x`", "$5 and $10, $HOME or <code>$x</code>"),
    ],
)
def test_markup(tmp_path, text, html):
    assert html in page(lesson_of(tmp_path, text))


def test_an_unknown_directive_shows_its_content_and_is_reported(tmp_path):
    course = course_of(tmp_path, {"a.md": "x\n\n```{wobble}\n*kept*\n```"})
    assert "<em>kept</em>" in page(course.lessons[0])
    assert [(p.severity, p.line) for p in course.problems] == [("warning", 3)]


def test_headings_have_unique_anchors_that_both_styles_of_link_reach(tmp_path):
    text = "# Title\n## Größe: a, b\n## Größe: a, b\n## UI menu\n"
    lesson = lesson_of(tmp_path, text + "[x](#Größe:-a,-b) [y](#größe-a-b-1) [z](#ui-menu)")
    assert lesson.title == "Title"
    assert "Title" not in page(lesson)
    assert [h.anchor for h in lesson.headings] == ["größe-a-b", "größe-a-b-1", "h-ui-menu"]
    for fragment in ("gr%C3%B6%C3%9Fe-a-b", "gr%C3%B6%C3%9Fe-a-b-1", "h-ui-menu"):
        assert f'href="#{fragment}"' in page(lesson)


def test_an_author_gets_no_scripts_styles_classes_ids_or_slots(tmp_path):
    lesson = lesson_of(
        tmp_path,
        '<div data-slot="0" class="block" id="ui-main" style="top:0" onclick="x()"></div>\n'
        '<script>x()</script><style>p{}</style><form><a href="javascript:x()">a</a></form>\n\n'
        "```python\n1\n```",
    )
    assert page(lesson) == '<div id="h-ui-main"></div>\n<a rel="noopener noreferrer">a</a>\n«block»'


def test_a_block_that_unclosed_html_swallows_is_kept_and_reported(tmp_path):
    course = course_of(tmp_path, {"a.md": "a <textarea>\n\n```python\n1\n```"})
    assert page(course.lessons[0]).endswith("«block»")
    assert "never closed" in course.problems[0].message


def test_a_myst_notebook_runs_its_cells_and_follows_its_tags(tmp_path):
    lesson = lesson_of(
        tmp_path,
        "---\nkernelspec:\n  name: conda-env-py\n---\n% aside\n```python\nshown\n```\n"
        "```{code-cell}\n:tags: [remove-cell]\nimport os\n```\n"
        "```{code-cell}\n:tags: [remove-cell]\nassert os.sep\n```\n"
        '+++ {"tags": ["remove-cell"]}\ngone\n'
        "```{code-cell}\n---\ntags: [hide-input, raises-exception]\n---\nos.x\n```\n",
    )
    found = [(b.source, b.folded, b.raises) for b in lesson.blocks]
    assert found == [("import os", True, False), ("os.x", True, True)]
    for word in ("aside", "gone", "assert"):
        assert word not in lesson.model_dump_json()


def test_jupytext_markdown_is_read_as_jupytext_reads_it(tmp_path):
    lesson = lesson_of(
        tmp_path,
        "---\njupyter:\n  kernelspec:\n    name: python3\n    language: python\n"
        "    display_name: P\n---\n\n<!-- #region -->\n```python\nshown\n```\n<!-- #endregion -->\n"
        '\n```python tags=["raises-exception"]\n1 / 0\n```\n\n```python no-run\nalso\n```\n',
    )
    assert [(b.source, b.line, b.raises) for b in lesson.blocks] == [("1 / 0", 15, True)]
    assert "shown" in page(lesson)
    assert "also" in page(lesson)


def test_the_learners_notebook_has_prose_cells_and_commands(tmp_path):
    lesson = lesson_of(
        tmp_path, "---\nlang: de\n---\n# T\n```python\n1\n```\nmid\n```bash\nls\n```\nend"
    )
    assert [c["source"] for c in lesson.notebook] == ["# T", "1", "mid", "%%bash\nls", "end"]
    assert lesson.notebook[3]["metadata"] == {"labrun": {"block": lesson.blocks[1].id}}


PIECES = [
    *("```", "```python", "```{check}", "```{figure} a", "```console", ":::", ":::{note}"),
    *("::: solution", ":::{list-table}", "> ", "> [!TIP]", "- ", "- [ ] ", "* - ", "    ", "# "),
    *("$$", "$", "$ a", "| [[1]] |", "|-|", "<div>", "<!--", "-->", "[^a]", "[^a]: ", "[](#a)"),
    *("![](a)", "{a=b}", "(a)=", "+++", "---", "a: b", ": ", "{ref}`a`", r"\begin{a}", r"\end{a}"),
    *["\n"] * 20,
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markdown_gives_a_consistent_lesson_or_a_problem(tmp_path_factory, text):
    course = course_of(tmp_path_factory.mktemp("c"), {"a.md": text})
    assert course.lessons or course.problems
    for lesson in course.lessons:
        keys = {kind: [] for kind in ("block", "blank", "label")}
        for slot in (part for part in lesson.parts if part.type != "html"):
            keys[slot.type].append(slot.key)
        assert sorted(keys["block"]) == sorted(block.id for block in lesson.blocks)
        assert sorted(keys["blank"]) == sorted(blank.id for blank in lesson.blanks)
        assert set(keys["label"]) <= set(LABELS)
        nbformat.validate(
            {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": lesson.notebook}
        )
