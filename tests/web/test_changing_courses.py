"""What learners have and keep when their course changes."""

import io
import json
import os
import zipfile

import pytest
from support.authoring import cell

TABLE = "| Question | Answer |\n| --- | --- |\n| First | [[SECRET]] |\n| Second | [[]] |\n\n"


def taken_home(learner):
    with zipfile.ZipFile(io.BytesIO(learner.get("/api/files/archive").content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_withdrawn_file_leaves_the_home_unless_the_learner_changed_it(learner, author):
    author.publish(cell("1"), {"old/same.txt": "1", "changed.txt": "1"})
    learner.sh("echo mine >> changed.txt; touch own.txt", lesson=author.lesson)
    author.publish(files={"old/same.txt": None, "changed.txt": None})
    assert learner.sh("ls -1", lesson=author.lesson) == "changed.txt\nown.txt\n"
    author.publish(files={"old/same.txt": "2"})
    assert learner.sh("cat old/same.txt", lesson=author.lesson) == "2"


def test_a_run_queued_before_a_publish_leaves_the_new_files(learner, author):
    author.publish(cell("1"), {"data.txt": "old", "gone.txt": ""})
    first = learner.start("echo go; read", lesson=author.lesson)
    learner.wait_for_text(first, "go")
    queued = learner.start("cat data.txt; ls gone*", lesson=author.lesson)
    author.publish(files={"data.txt": "new", "gone.txt": None})
    assert learner.cell("print(open('data.txt').read())", lesson=author.lesson)["text"] == "new\n"
    learner.stop(first)
    assert learner.wait(queued)["text"].startswith("newls: cannot access")


def test_large_empty_and_many_files_arrive_whole(learner, author):
    large = os.urandom(2_500_000)
    small = {f"many/{number}.txt": str(number) for number in range(450)}
    author.publish(cell("1"), small | {"large.bin": large, "empty": "", "twin": "7"})
    learner.sh("true", lesson=author.lesson)
    files = taken_home(learner)
    for name, content in (small | {"empty": "", "twin": "7"}).items():
        assert files[f"files/{author.name}/{name}"] == content.encode()
    assert files[f"files/{author.name}/large.bin"] == large
    path = f"{author.name}/large.bin"
    learner.ok("DELETE", "/api/files", path=path)
    learner.ok("POST", "/api/files/restore", {"path": path})
    assert learner.get("/api/files/content", params={"path": path}).content == large


def test_a_lessons_media_are_served_in_ranges(site, author):
    content = os.urandom(1_400_000)
    author.publish("![](picture.png)", {"picture.png": content})
    visitor = site.visitor()
    address = "/assets/" + visitor.get(f"/lessons/{author.lesson}").text.split('"/assets/')[1]
    address = address.partition('"')[0]
    assert visitor.get(address).content == content
    for wanted, part in (
        ("0-1", content[:2]),
        ("262000-1320000", content[262000:1320001]),
        ("1399990-", content[-10:]),
        ("-10", content[-10:]),
    ):
        reply = visitor.get(address, headers={"Range": f"bytes={wanted}"})
        assert (reply.status_code, reply.content == part) == (206, True)
    assert visitor.get(address, headers={"Range": "bytes=1400000-"}).status_code == 416


@pytest.mark.effect_of("GET /api/files/archive")
def test_take_it_home_has_answers_work_without_a_place_and_unpublished_lessons(
    site, learner, author
):
    author.publish(cell("stays = 1") + TABLE + cell("import goes_away"))
    stays, goes = learner.blocks(author.lesson)
    blank = site.services().catalogue.lesson(author.lesson, None).content.blanks[1]
    learner.save(stays["id"], "edit", "stays = 2", author.lesson)
    learner.save(goes["id"], "edit", "written = 'earlier'", author.lesson)
    author.publish(cell("stays = 1") + TABLE)
    learner.save(blank.id, "answer", "a | b", author.lesson)
    author.unpublish()
    notebook = taken_home(learner)[f"lessons/{author.lesson}.ipynb"]
    sources = "\n".join(each["source"] for each in json.loads(notebook)["cells"])
    for written in ("| Second | a \\| b |", "stays = 2", "written = 'earlier'"):
        assert written in sources
    assert "SECRET" not in sources


def test_naming_an_unpublished_lesson_in_a_save_does_not_bring_it_home(site, learner, author):
    version = author.publish(cell("1"), {"exam.md": "# Exam\n\nTHE QUESTIONS\n"})
    author.publish(files={"exam.md": None})
    learner.save("own-a", "code", "mine", f"{author.name}/exam", version=version)
    invented = {"lesson": "../../elsewhere", "key": "own-a", "kind": "code", "text": "mine"}
    assert learner.put("/api/work", json=invented | {"version": version}).status_code == 404
    files = taken_home(learner)
    assert b"mine" in (exam := files[f"lessons/{author.name}/exam.ipynb"])
    assert b"THE QUESTIONS" not in exam + learner.get(f"/lessons/{author.name}/exam").content
