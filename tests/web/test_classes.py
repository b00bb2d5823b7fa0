import csv
import io
import time

import pytest
from support.places import FIRST, GERMAN, eventually, needs_shared


@pytest.fixture
def classroom(admin):
    made = admin.ok("POST", "/api/classes", {"course": "basics", "name": "Klasse 7ä"})
    return made | {"api": f"/api/classes/{made['id']}"}


@pytest.fixture
def member(classroom, new_learner):
    def join(name):
        learner = new_learner()
        typed = f" {classroom['code'][:4]}-{classroom['code'][4:]}".lower()
        learner.ok("POST", "/api/classes/join", {"code": typed, "name": name})
        return learner

    return join


def test_the_board_shows_who_is_where_and_who_is_stuck_longest(admin, classroom, member, learner):
    zoe, ann, ben = member("Zoe"), member("Ann"), member("Ben")
    blocks = zoe.blocks()
    for each in (zoe, ann, learner):
        each.run_block(blocks[2])
    ann.run_block(blocks[1])
    zoe.run_block(blocks[2])
    ben.run_block(blocks[0])
    ben.start("sleep 999", block=blocks[3]["id"])
    board = admin.ok("GET", f"{classroom['api']}/board")
    assert [(seat["name"], seat["marks"]) for seat in board["learners"]] == [
        ("Zoe", ["unreached", "unreached", "failed", "unreached"]),
        ("Ann", ["unreached", "failed", "failed", "unreached"]),
        ("Ben", ["passed", "unreached", "unreached", "running"]),
    ]
    assert [(len(g["learners"]), g["trouble"], g["number"]) for g in board["groups"]] == [
        (2, "NameError: double", 3),
        (1, "“double(2) should be 4”", 2),
    ]


@needs_shared
def test_a_teacher_sees_that_course_only_and_only_while_the_learner_stays(admin, classroom, member):
    learner = member("<b>Ann</b>")
    learner.run_block(learner.blocks()[0], source="print('<i>seen</i>')")
    learner.run_block(learner.blocks(GERMAN)[0], GERMAN, "print('unseen')")
    seat = admin.ok("GET", f"{classroom['api']}/board")["learners"][0]
    page = f"/classes/{classroom['id']}/learners/{seat['id']}"
    shown = admin.get(page).text
    assert "&lt;i&gt;seen" in shown and "<b>Ann" not in shown and "print(&#39;unseen" not in shown
    assert admin.get(page, params={"lesson": GERMAN}).status_code == 404
    assert admin.get(f"{classroom['api']}/board", params={"lesson": GERMAN}).status_code == 404
    learner.ok("POST", f"{classroom['api']}/leave")
    assert admin.get(page).status_code == 404


def test_a_note_cannot_go_to_somebody_outside_the_class(site, admin, classroom, learner):
    outsider = site.core().roster.get(learner.email).id
    note = {
        "lesson": FIRST,
        "block": learner.blocks()[0]["id"],
        "learners": [outsider],
        "text": "x",
    }
    assert admin.ok("POST", f"{classroom['api']}/notes", note) == {"reached": 0}


@pytest.mark.parametrize("planned", [False, True])
def test_a_class_is_warmed_up_now_or_before_a_set_time(site, admin, classroom, member, planned):
    learner = member("Ann")
    learner.sh("true")
    learner.stop_lab()
    admin.ok("POST", f"{classroom['api']}/warm", {"at": time.time() + 3600})
    site.core().classes.warm_those_due()
    assert learner.lab()["state"] == "stopped"
    admin.ok("POST", f"{classroom['api']}/warm", {"at": time.time() + 60 if planned else None})
    learner.lab_becomes("running")
    eventually(lambda: "labrun_lab.kernel" in learner.sh("ps -eo args"))


@pytest.mark.parametrize(("language", "separator"), [("de", ";"), ("zh", ",")])
def test_progress_opens_in_excel_and_names_stay_text(admin, classroom, member, language, separator):
    member("=1+1")
    member("a,@b;=c")
    learner = member("张 Größe")
    learner.run_block(learner.blocks()[0])
    reply = admin.get(f"{classroom['api']}/progress.csv", headers={"Accept-Language": language})
    assert reply.content.startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(io.StringIO(reply.content.decode("utf-8-sig")), delimiter=separator))
    assert rows[0][2:4] == ["First (4)", "Second (2)"]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "a,'@b;'=c", "张 Größe"]
    assert rows[3][2:] == ["1", "0", "1"]
