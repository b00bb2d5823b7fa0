import pytest
from support.places import CHINESE, FIRST, needs_shared


def blanks(site):
    return [blank.id for blank in site.core().catalogue.lesson(FIRST).content.blanks]


def save(learner, key, kind, text, **more):
    return learner.ok(
        "PUT", "/api/work", {"lesson": FIRST, "key": key, "kind": kind, "text": text, **more}
    )


def explanation(learner, block, lesson=FIRST, source=None):
    run = learner.run_block(block, lesson, source)
    with learner.page(lesson) as page:
        return page.hears(lambda m: m["type"] == "run" and m["run"]["id"] == run["id"])[
            "explanation"
        ]


@pytest.mark.parametrize(
    ("number", "answer", "correct"),
    [
        *((0, answer, True) for answer in ("0,16", "0.16", " 0,160 ")),
        *((1, answer, True) for answer in ("-2", "−2")),
        (0, "0,17", False),
        (0, "", None),
        (3, "anything", None),
    ],
)
def test_blanks_are_checked_on_the_server(site, regular, number, answer, correct):
    assert save(regular, blanks(site)[number], "answer", answer)["correct"] is correct


def test_work_is_there_on_another_device_and_for_nobody_else(site, new_learner):
    learner, other = new_learner(), new_learner()
    block = learner.blocks()[0]["id"]
    save(learner, block, "edit", "base = 1")
    save(learner, "own-a", "text", "**mine** <script>alert(1)</script>", after=block)
    work = site.visitor(learner.email).sign_in().ok("GET", "/api/work", lesson=FIRST)
    assert [each["key"] for each in work] == [block, "own-a"]
    assert "<strong>mine</strong>" in work[1]["html"] and "<script" not in work[1]["html"]
    assert "<script>alert" not in learner.get(f"/lessons/{FIRST}").text
    assert other.ok("GET", "/api/work", lesson=FIRST) == []


def test_own_cells_keep_their_order(learner):
    block = learner.blocks()[0]["id"]
    for key, after in (("own-c", block), ("own-a", block), ("own-x", "own-a"), ("own-b", "own-x")):
        save(learner, key, "code", key, after=after)
    learner.ok("DELETE", "/api/work", lesson=FIRST, key="own-x")
    path = learner.ok("POST", "/api/files/notebook", {"lesson": FIRST})["path"]
    cells = learner.ok("GET", "/api/files/content", path=path)["cells"]
    assert [c["source"] for c in cells if c["cell_type"] == "code"][1:4] == [
        "own-a",
        "own-b",
        "own-c",
    ]


def test_no_answer_reaches_a_page_a_reply_or_a_lab(site, learner):
    save(learner, blanks(site)[2], "answer", "a guess")
    runs = [learner.run_block(block) for block in learner.blocks()]
    learner.ok("POST", "/api/files/notebook", {"lesson": FIRST})
    with learner.page() as page:
        page.hears(lambda message: message.get("run", {}).get("id") == runs[-1]["id"])
    seen = [runs, page.messages, learner.ok("GET", "/api/work", lesson=FIRST)]
    for client in (learner, site.visitor()):
        seen += [client.get(f"{prefix}/{FIRST}").text for prefix in ("/lessons", "/api/lessons")]
    seen.append(learner.cell("print(In, dir())")["text"])
    assert "SECRET" not in str(seen)
    assert learner.command("grep -rsl -D skip SECRET'-' ~ /tmp /run/labrun")["text"] == ""


def test_a_check_gives_the_hint_and_leaves_the_variables_alone(learner):
    first, exercise, *_ = learner.blocks()
    learner.run_block(first)
    assert learner.run_block(exercise)["check"] == {
        "verdict": "failed",
        "hint": "double(2) should be 4",
    }
    solved = learner.run_block(exercise, source="def double(x):\n    print('noise'); return x + x")
    assert (solved["check"]["verdict"], solved["text"]) == ("passed", "")
    assert learner.cell("print(base, len(In))")["text"] == "20 5\n"
    assert "2/4" in learner.get("/").text
    assert f"#block-{exercise['id']}" in learner.get("/").text


def test_a_check_has_a_deadline(learner):
    run = learner.run_block(learner.blocks()[1], source="def double(x):\n    while True: pass")
    assert (run["status"], run["check"]["verdict"]) == ("succeeded", "timed_out")


def test_a_commands_check_looks_at_the_files(learner):
    command = learner.blocks()[3]
    assert learner.run_block(command)["check"]["verdict"] == "passed"
    learner.sh("echo 3 >> numbers.csv")
    assert learner.run_block(command)["check"]["hint"] == "count.txt should hold 3"


def test_history_has_each_version_with_its_last_result(learner):
    block = learner.blocks()[0]
    for source in ("print('one')", "print('<two>')", "print('one')"):
        learner.run_block(block, source=source)
    history = learner.ok("GET", "/api/runs", lesson=FIRST, block=block["id"])
    assert [each["source"] for each in history] == ["print('one')", "print('<two>')"]
    assert "&lt;two&gt;" in history[1]["html"]


def test_a_name_from_above_offers_to_run_those_cells_also_after_a_stop(learner):
    first, exercise, use, _ = learner.blocks()
    for block in (first, exercise, use):
        assert learner.run_block(block)["status"] == "succeeded"
    assert explanation(learner, use, source="del base; base") is None
    learner.stop_lab()
    assert explanation(learner, use)["action"] == "run_above"


@needs_shared
def test_a_name_that_an_exercise_would_define_leads_to_the_exercise(learner):
    blocks = learner.blocks(CHINESE)
    for block in blocks[:4]:
        learner.run_block(block, CHINESE)
    for block, name, exercise in (
        (blocks[4], "y_pred", blocks[3]),
        (blocks[5], "model", blocks[2]),
    ):
        found = explanation(learner, block, CHINESE)
        assert (found["action"], name in found["message"]) == ("go_to", True)
        assert exercise["id"] in found["targets"]


@pytest.mark.parametrize(
    ("number", "source", "words"),
    [
        (2, "open('Numbers.CSV')", "Did you mean “numbers.csv”"),
        (3, "cat number.csv", "Did you mean “numbers.csv”"),
        (2, "import not_there", "requirements.txt"),
        (3, "python3 -c 'import not_there'", "requirements.txt"),
        (2, "open('something-else.txt')", None),
        (2, "a_slip_of_my_own", None),
        (2, "1 / 0", None),
    ],
)
def test_failures_are_explained_only_where_a_rule_is_sure(regular, number, source, words):
    found = explanation(regular, regular.blocks()[number], source=source)
    assert found is None if words is None else words in found["message"]
