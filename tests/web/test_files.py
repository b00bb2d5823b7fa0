import os

import pytest
from support.places import FIRST

CONTENT = "/api/files/content"


def names(learner, path="basics"):
    entries = learner.ok("GET", "/api/files", path=path)["entries"]
    return {each["name"]: (each["size"], each["from_course"]) for each in entries}


def test_files_go_up_and_down_whole(learner):
    content, path = os.urandom(3_000_000), {"path": "basics/新 Größe.html"}
    assert learner.put(CONTENT, params=path, content=content).status_code == 204
    assert names(learner) == {"numbers.csv": (6, True), "新 Größe.html": (3_000_000, False)}
    assert learner.put(CONTENT, params=path, content=b"other").json()["code"] == "file_exists"
    download = learner.get(CONTENT, params=path)
    assert download.content == content
    assert download.headers["content-type"] == "application/octet-stream"
    assert download.headers["content-disposition"].startswith("attachment;")
    assert learner.get(CONTENT, params=path | {"limit": 10}).content == content[:10]
    learner.ok("DELETE", "/api/files", **path)
    assert learner.get(CONTENT, params=path).status_code == 404


def test_a_course_file_can_be_restored(learner):
    restore = {"path": "basics/numbers.csv"}
    learner.sh("echo changed > numbers.csv")
    assert learner.post("/api/files/restore", json=restore).json()["code"] == "file_exists"
    learner.ok("POST", "/api/files/restore", restore | {"overwrite": True})
    assert learner.sh("cat numbers.csv; rm numbers.csv") == "n\n1\n2\n"
    assert names(learner) == {"numbers.csv": (None, True)}
    learner.ok("POST", "/api/files/restore", restore)
    assert names(learner) == {"numbers.csv": (6, True)}
    lesson = learner.post("/api/files/restore", json={"path": "basics/01-first.md"})
    assert lesson.status_code == 404


def test_an_upload_that_does_not_fit_loses_nothing(learner):
    learner.command("cat /dev/zero > ~/big")
    path = {"path": "basics/numbers.csv", "overwrite": True}
    assert learner.put(CONTENT, params=path, content=bytes(5_000_000)).json()["code"] == "disk_full"
    assert learner.sh("ls -A; cat numbers.csv") == "numbers.csv\nn\n1\n2\n"


@pytest.mark.parametrize("path", ["../../etc/passwd", "/etc/passwd", "basics/pipe", "basics", "."])
def test_what_is_no_file_of_the_home_is_refused(regular, path):
    regular.sh("rm -f ~/basics/pipe; mkfifo ~/basics/pipe")
    assert regular.get(CONTENT, params={"path": path}).is_client_error


def test_a_notebook_follows_the_edits_until_the_learner_changes_it(learner):
    def write_with(source):
        edit = {"lesson": FIRST, "key": learner.blocks()[0]["id"], "kind": "edit", "text": source}
        learner.ok("PUT", "/api/work", edit)
        written = learner.ok("POST", "/api/files/notebook", {"lesson": FIRST})
        return written["kept"], learner.get(CONTENT, params={"path": written["path"]}).text

    for source in ("first = 1", "second = 2"):
        kept, text = write_with(source)
        assert (kept, source in text) == (False, True)
    learner.sh("sed -i s/second/changed/ 01-first.ipynb")
    kept, text = write_with("third = 3")
    assert (kept, "changed = 2" in text, "third" in text) == (True, True, False)
    learner.sh("rm 01-first.ipynb")
    assert "third = 3" in write_with("third = 3")[1]
