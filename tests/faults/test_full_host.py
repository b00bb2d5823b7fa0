"""A host that is short of memory. A large reserve makes it so, and nothing is really exhausted."""

import json
import re
import time

import pytest
from playwright.sync_api import expect
from support.browsing import block
from support.places import eventually
from support.servers import Server

pytestmark = [pytest.mark.slow, pytest.mark.alone]

HEAVY, LIGHT = "sizes/heavy", "sizes/light"
FILL = "held = b'x' * 650 * 2**20; print('in')"
LESSONS = {
    "heavy": f"# Heavy\n\n```python\n{FILL}\n```\n",
    "sequel": f"# Sequel\n\n```python\n{FILL}\n```\n",
    "importing": "# Importing\n\n```python\nimport pandas\n```\n",
    "serving": """# Serving

```bash
python3 -c "import time; held = b'x' * 200 * 2**20; time.sleep(999)" & sleep 4
```
""",
    "light": """# Light

```python
input()
```

```bash
python3 -c "import time; passing = b'x' * 100 * 2**20; time.sleep(1)"
```
""",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    course = tmp_path_factory.mktemp("courses") / "sizes"
    course.mkdir()
    for name, text in LESSONS.items():
        (course / f"{name}.md").write_text(text)
    with Server(tmp_path_factory.mktemp("server"), courses=course) as running:
        yield running


def leave_usable(server, megabytes, **settings):
    """Starts a worker that may share out only this much, and gives its settings."""
    services = server.services()
    services.labs.stop_all()
    eventually(lambda: not server.containers())
    emptied = time.time()
    eventually(lambda: services.hosts.all()[0].heartbeat_at > emptied + 1)
    free_mb = services.hosts.all()[0].report["memory_free"] // 2**20
    settings["memory_reserve_mb"] = free_mb - megabytes
    server.start_worker_afresh(**settings)
    return settings


def measured(server, lesson):
    return json.loads(eventually(lambda: measurements(server, lesson))[-1])


def measurements(server, lesson):
    return re.findall(f'.*"{lesson}".*lesson measured.*', server.log())


def test_a_light_lesson_is_measured_and_then_admits_the_whole_class(server):
    leave_usable(server, 1500)
    learners = [server.learner() for _ in range(8)]
    runs = [each.start("print('in')", "cell", LIGHT) for each in learners]
    assert [each.wait(run)["text"] for each, run in zip(learners, runs, strict=True)] == [
        "in\n"
    ] * 8
    assert {each.lab()["state"] for each in learners} == {"running"}
    need = measured(server, LIGHT)
    assert need["kept_mb"] < 90 and 100 <= need["peak_mb"] < 130
    assert server.containers("throwaway") == []
    assert server.containers("keeper")[0].exec_run("ls -A /homes/.scratch").output == b""
    assert learners[0].sh("echo in", lesson="sizes/serving") == "in\n"
    assert 200 < measured(server, "sizes/serving")["kept_mb"] < 250


def test_a_heavy_lesson_is_a_queue_that_costs_no_run_and_no_time(server, tabs):
    settings = leave_usable(server, 1250, run_seconds=15)
    first, second, third = learners = [server.learner() for _ in range(3)]
    page = tabs.lesson(server.url, HEAVY, second)
    for each in learners:
        each.ok("POST", "/api/lab/start")
        each.lab_becomes("running")
    assert first.cell(FILL, lesson=HEAVY)["text"] == "in\n"
    assert measured(server, HEAVY)["kept_mb"] > 650

    block(page, 1).locator("[data-do=run]").click()
    expect(block(page, 1)).to_contain_text("starts by itself when it is your turn")
    expect(block(page, 1).locator(".run-state")).to_have_text("Waiting")
    expect(page.locator("#ui-lab-state")).to_contain_text("place 1")
    asked_at = time.time()
    given_up = third.start(FILL, "cell", HEAVY)
    eventually(lambda: third.lab()["place"] == 2)
    assert (third.lab()["state"], third.lab()["reason"]) == ("running", "host_busy")
    assert third.look(given_up)["waiting_for"] == "lesson_memory"
    [listed] = server.admin().ok("GET", "/api/admin/labs", search=third.email)
    assert (listed["reason"], listed["running"]) == ("host_busy", None)
    assert [third.stop(given_up)[key] for key in ("status", "waiting_for")] == ["stopped", None]
    eventually(lambda: third.lab()["place"] is None)

    server.kill("worker")
    server.spawn("worker", "worker", **settings)
    assert first.cell("print(len(held) // 2**20)", lesson=HEAVY)["text"] == "650\n"
    refused = tabs.open(server.url, "/jupyterlab", third)
    expect(refused.locator("body")).to_contain_text("no room for JupyterLab")
    time.sleep(max(0, asked_at + settings["run_seconds"] - time.time()))
    assert second.lab()["place"] == 1

    first.stop_lab()
    expect(block(page, 1).locator(".outputs")).to_have_text("in")
    expect(block(page, 1).locator(".run-state")).to_contain_text("Done")
    expect(block(page, 1)).not_to_contain_text("your turn")


def test_an_idle_lab_makes_room_for_a_run_that_waits(server):
    leave_usable(server, 1100, protected_seconds=15)
    idle, newcomer = server.learner(), server.learner()
    newcomer.ok("POST", "/api/lab/start")
    newcomer.lab_becomes("running")
    assert idle.cell(FILL, lesson=HEAVY)["text"] == "in\n"
    assert newcomer.cell(FILL, lesson=HEAVY)["text"] == "in\n"
    assert (idle.lab()["state"], idle.lab()["reason"]) == ("stopped", "made_room")
    assert len(measurements(server, HEAVY)) == 1, "the figure outlasts every restart"


def test_a_readers_preloaded_kernel_makes_room_for_runs_and_their_lab_stays(server):
    def has_pandas():
        search = "sh -c 'grep -ls pandas /proc/[0-9]*/maps'"
        return bool(server.container_of(reader).exec_run(search).output)

    leave_usable(server, 1800)
    reader, *others = (server.learner() for _ in range(4))
    with reader.page("sizes/importing"):
        eventually(has_pandas)
        for each in others:
            each.start(FILL, "cell", HEAVY)
        eventually(lambda: not has_pandas())
    assert reader.lab()["state"] == "running"


def test_on_a_full_host_a_learner_moves_on_by_giving_up_the_last_lessons_variables(server):
    leave_usable(server, 1100)
    learner, neighbour = server.learner(), server.learner()
    neighbour.ok("POST", "/api/lab/start")
    neighbour.lab_becomes("running")
    learner.cell(FILL, lesson=HEAVY)
    eventually(lambda: server.services().hosts.all()[0].room < 6)
    assert learner.cell(FILL, lesson="sizes/sequel")["text"] == "in\n"
    assert learner.cell("held", lesson=HEAVY)["outputs"][0]["ename"] == "NameError"
    assert neighbour.lab()["state"] == "running"
