import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import cell, course_of, lesson_of, notebook

LOAD = "import pandas as pd\ndays = pd.read_csv('hires.csv')"
FIT = "slope, intercept = np.polyfit(x, y, 1)"
PLOT = "plt.scatter(x, y)\nplt.show()"


def markdown(*sources):
    return "".join(f"```python\n{source}\n```\n" for source in sources)


def ids(lesson):
    return [block.id for block in lesson.blocks]


def test_blocks_keep_their_ids_when_edited_and_moved_at_once(tmp_path):
    old = lesson_of(tmp_path, markdown(LOAD, FIT, PLOT))
    edited = markdown("print('new')", PLOT + "\nplt.close()", LOAD.replace("days", "year"))
    new = lesson_of(tmp_path, edited, previous=[old])
    assert ids(new)[1:] == [ids(old)[2], ids(old)[0]]
    assert ids(new)[0] not in ids(old)


def test_a_short_block_survives_an_edit_in_place(tmp_path):
    old = lesson_of(tmp_path, markdown(LOAD, "x = 1", PLOT))
    assert ids(lesson_of(tmp_path, markdown(LOAD, "x = 25", PLOT), previous=[old])) == ids(old)


def test_identical_stubs_follow_their_tasks(tmp_path):
    def tasks(*names):
        return "".join(f"Task {name}\n{markdown('# your code')}" for name in names)

    old = lesson_of(tmp_path, tasks("a", "b"))
    new = lesson_of(tmp_path, tasks("new", "b", "a"), previous=[old])
    assert ids(new)[1:] == ids(old)[::-1]


def test_a_cell_id_holds_through_a_rewrite(tmp_path):
    old = lesson_of(tmp_path, notebook(cell("code", LOAD, id="one")), "a.ipynb")
    text = notebook(cell("code", LOAD, id="copy"), cell("code", PLOT, id="one"))
    assert ids(lesson_of(tmp_path, text, "a.ipynb", previous=[old])) == ["copy", "one"]


def test_ids_hold_when_jupyter_gives_the_cells_ids(tmp_path):
    old = lesson_of(tmp_path, notebook(cell("code", LOAD)), "a.ipynb")
    text = notebook(cell("code", LOAD, id="fresh"))
    assert ids(lesson_of(tmp_path, text, "a.ipynb", previous=[old])) == ids(old)


def test_unusable_cell_ids_are_replaced(tmp_path):
    cells = [cell("code", "x", id=name) for name in ("twin", "twin", "own-1", "a b", "x" * 65)]
    names = ids(lesson_of(tmp_path, notebook(*cells), "a.ipynb"))
    assert len(set(names)) == 5
    assert all(re.fullmatch(r"[0-9a-f]{12}(-\d)?", name) for name in names)


def test_blanks_follow_their_rows_and_ids_owe_nothing_to_answers(tmp_path):
    def blanks(rows, **options):
        lesson = lesson_of(tmp_path, "| x | y | z |\n|-|-|-|\n" + rows, **options)
        return lesson, [blank.id for blank in lesson.blanks]

    old, before = blanks("| one | [[1]] | [[2]] |\n| two | [[3]] | 4 |")
    assert blanks("| one | [[8]] | [[]] |\n| two | [[9]] | 4 |")[1] == before
    rows = "| zero | [[0]] | 0 |\n| two | [[3]] | 4,0 |\n| one | [[1]] | [[2]] |"
    assert blanks(rows, previous=[old])[1][1:] == [before[2], before[0], before[1]]


def test_a_long_lesson_in_which_every_block_changes(tmp_path):
    code = [f"value_{n} = compute(data, {n})" for n in range(600)]
    old = lesson_of(tmp_path, markdown(*code))
    new = lesson_of(tmp_path, markdown(*(f"{s} + 1" for s in code[::-1])), previous=[old])
    assert ids(new) == ids(old)[::-1]


VERSIONS = st.lists(st.sampled_from([LOAD, FIT, PLOT, FIT + " ", FIT + "[0]", "x"]), max_size=6)


@settings(max_examples=50)
@given(VERSIONS, VERSIONS)
def test_ids_stay_unique_and_settle(tmp_path_factory, first, second):
    folder = tmp_path_factory.mktemp("c")
    new = lesson_of(folder, markdown(*second), previous=[lesson_of(folder, markdown(*first))])
    assert len(set(ids(new))) == len(second)
    assert lesson_of(folder, markdown(*second), previous=[new]) == new


def test_blocks_and_blanks_are_found_in_a_version_that_was_rolled_back(tmp_path):
    def version(number, **options):
        table = f"| x | y |\n|-|-|\n| mean of {number} days | [[1]] |"
        return lesson_of(tmp_path, markdown(LOAD, f"{FIT} * {number}") + table, **options)

    first = lesson_of(tmp_path, markdown(LOAD, "slope = 0"))
    second = version(2, previous=[first])
    third = version(3, previous=[first], older=[second])
    assert (ids(third), third.blanks[0].id) == (ids(second), second.blanks[0].id)


def test_a_new_block_does_not_inherit_from_whatever_once_stood_in_its_place(tmp_path):
    first = lesson_of(tmp_path, markdown(LOAD) + "Fit.\n" + markdown("print(slope)"))
    second = lesson_of(tmp_path, markdown(LOAD), previous=[first])
    text = markdown(LOAD) + "Count.\n" + markdown("print(len(days))")
    assert ids(lesson_of(tmp_path, text, previous=[second], older=[first]))[1] not in ids(first)


TEMPLATE = "Read the text, run each cell in turn, and ask if you are stuck for ten minutes.\n"
A, B, C = (TEMPLATE + markdown(source) for source in (LOAD, FIT, PLOT))


@pytest.mark.parametrize(
    ("files", "lineages"),
    [
        ({"m/x.md": A.replace("days", "year"), "2.md": B}, ["2", "1"]),
        ({"1.md": B, "2.md": A}, ["2", "1"]),
        ({"1.md": C, "2.md": A, "3.md": B}, ["1#1", "1", "2"]),
        ({"0.md": A, "1.md": A + "More.", "2.md": B}, ["0", "1", "2"]),
        ({"1.md": "All new.", "3.md": C}, ["1", "3"]),
        ({"1.md": b"\xff", "3.md": A}, ["3"]),
    ],
    ids=["moved", "swapped", "renumbered", "copied", "rewritten and replaced", "broken"],
)
def test_lessons_are_found_again_by_their_text(tmp_path, files, lineages):
    before = course_of(tmp_path / "old", {"1.md": A, "2.md": B}).lessons
    after = course_of(tmp_path / "new", files, previous=before).lessons
    assert [lesson.lineage for lesson in after] == lineages
    known = {lesson.lineage: ids(lesson) for lesson in before}
    assert all(ids(each) == known.get(each.lineage, ids(each)) for each in after if each.blocks)


STUB = markdown("# YOUR CODE HERE")


def test_a_new_exercise_does_not_inherit_from_a_deleted_one_with_the_same_stub(tmp_path):
    first = lesson_of(tmp_path, markdown(LOAD) + "Fit a line.\n" + STUB)
    second = lesson_of(tmp_path, markdown(LOAD), previous=[first])
    for task, is_the_same in (("Count the days.\n", False), ("Fit a line.\n", True)):
        third = lesson_of(tmp_path, markdown(LOAD) + task + STUB, previous=[second], older=[first])
        assert (ids(third) == ids(first)) == is_the_same


def test_next_weeks_sheet_is_a_new_lesson(tmp_path):
    def sheet(week, task):
        return {f"{week}.md": f"# Week {week}\n{TEMPLATE}{markdown(LOAD)}{task}\n{STUB}"}

    before = course_of(tmp_path / "old", sheet(1, "Find the mean of the heights.")).lessons
    after = course_of(tmp_path / "new", sheet(2, "Plot a line's residuals."), previous=before)
    assert after.lessons[0].lineage == "2"


def test_a_rewritten_lesson_keeps_its_work_beside_a_copy_of_its_old_text(tmp_path):
    old, new = (f"# Days\n{text}\n{markdown(LOAD)}" for text in (TEMPLATE, "All new words here."))
    before = course_of(tmp_path / "old", {"a.md": old}).lessons
    after = course_of(tmp_path / "new", {"a.md": new, "old/a.md": old}, previous=before).lessons
    assert [lesson.lineage for lesson in after] == ["a", "old/a"]
