import contextlib

import pytest
from labrun_orchestrator.storage.tables import Lab, LessonMemory
from sqlalchemy import select
from support.places import eventually
from support.servers import Server
from websockets.exceptions import ConnectionClosed


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    course = tmp_path_factory.mktemp("courses") / "basics"
    course.mkdir()
    for name in ("01-first", *range(13)):
        (course / f"{name}.md").write_text("# A lesson\n")
    with Server(tmp_path_factory.mktemp("server"), courses=course) as running:
        yield running


@pytest.fixture
def host(server):
    return server.start_worker_afresh


def test_a_full_host_is_a_queue_in_which_learners_see_their_place(host):
    server = host(max_labs=1)
    assert "room for about 1 labs" in server.log()
    first, second, third = (server.learner() for _ in range(3))
    first.sh("true")
    runs = [each.start("echo in") for each in (second, third)]
    eventually(lambda: third.lab()["reason"] == "host_full")
    assert [(each.lab()["state"], each.lab()["place"]) for each in (second, third)] == [
        *(("queued", 1), ("queued", 2))
    ]
    first.stop_lab()
    assert second.wait(runs[0])["text"] == "in\n"
    assert (third.lab()["state"], third.lab()["place"]) == ("queued", 1)
    second.stop_lab()
    assert third.wait(runs[1])["text"] == "in\n"


def test_the_longest_idle_lab_makes_room_but_never_one_used_lately(host):
    server = host(max_labs=3, spare_labs=0)
    long_idle, idle, lately, *newcomers = (server.learner() for _ in range(6))
    for learner, seconds in ((idle, 700), (long_idle, 900), (lately, 500)):
        learner.ok("POST", "/api/lab/start")
        learner.lab_becomes("running")
        server.last_used(learner, seconds)
    newcomers[0].sh("true")
    assert [each.lab()["reason"] for each in (long_idle, idle)] == ["made_room", None]
    newcomers[1].sh("true")
    newcomers[2].start("true")
    eventually(lambda: newcomers[2].lab()["reason"] == "host_full")
    assert [each.lab()["state"] for each in (idle, lately)] == ["stopped", "running"]


def test_a_host_without_free_memory_admits_nobody(host):
    learner = host(memory_reserve_mb=10**7).learner()
    run_id = learner.start("echo in")
    eventually(lambda: learner.lab()["reason"] == "host_full")
    assert learner.stop(run_id)["status"] == "stopped"


def test_work_is_never_idle_but_an_open_tab_and_a_prompt_are(host):
    server = host(idle_seconds=4)
    cell, command, by_hand, tab, prompt, reading = (server.learner() for _ in range(6))
    work = [cell.start("import time; time.sleep(16)", "cell"), command.start("sleep 16")]
    prompts = [prompt.start("input()", "cell"), reading.start("read")]
    with by_hand.page() as page:
        page.type("sleep 99\r")
        page.shows("sleep 99")
    tab.sh("echo kept > note")
    with tab.page() as page:
        page.hears(lambda message: message.get("lab", {}).get("reason") == "idle")
    assert [cell.wait(work[0])["status"], command.wait(work[1])["status"]] == ["succeeded"] * 2
    assert by_hand.lab()["state"] == "running"
    assert {prompt.wait(prompts[0])["reason"], reading.wait(prompts[1])["reason"]} == {
        "lab_stopped"
    }
    assert tab.sh("cat note") == "kept\n"


def test_runs_have_a_time_limit_and_labs_a_maximum_age(host):
    learner = host(run_seconds=4, lab_age_seconds=16).learner()
    learner.sh("true")
    runs = learner.start("echo so far; sleep 999"), learner.start("while True: pass", "cell")
    assert [(r["status"], r["reason"]) for r in map(learner.wait, runs)] == [
        ("interrupted", "time_limit")
    ] * 2
    assert learner.look(runs[0])["text"].startswith("so far\n")
    assert learner.lab_becomes("stopped")["reason"] == "max_age"


def test_at_the_disks_floor_labs_stop_and_their_homes_are_sound(server, host):
    free_mb = server.services().hosts.all()[0].report["disk_free"] // 2**20
    learner = host(disk_floor_mb=free_mb - 4000).learner()  # Other tests use the disk too.
    learner.sh("echo kept > note")
    run_id = learner.start("echo go; while :; do date >> log; sleep 0.01; done")
    learner.wait_for_text(run_id, "go")
    keeper = server.containers("keeper")[0]
    keeper.exec_run("fallocate -l 8G /homes/.filler")
    try:
        assert learner.wait(run_id)["reason"] == "host_disk_full"
        waiting = learner.start("cat note")
        eventually(
            lambda: (
                learner.lab()["state"] == "queued" and learner.lab()["reason"] == "host_disk_full"
            )
        )
        check = "for home in /homes/*.img; do e2fsck -fn $home || exit 1; done"
        assert keeper.exec_run(["sh", "-c", check]).exit_code == 0
    finally:
        keeper.exec_run("rm /homes/.filler")
    assert learner.wait(waiting)["text"] == "kept\n"


def test_a_spare_goes_to_one_new_learner_and_is_never_handed_on(host):
    server = host(spare_labs=1)
    (spare,) = eventually(lambda: [c for c in server.containers() if c.status == "running"])
    eventually(lambda: b"labrun_lab.kernel" in spare.exec_run("ps -eo args").output)
    first, second = server.learner(), server.learner()
    first.sh("touch ~/mine /tmp/mine")
    assert server.container_of(first).id == spare.id
    first.stop_lab()
    assert second.sh("ls ~ /tmp").split() == ["/home/learner:", "basics", "/tmp:"]
    assert first.sh("ls ~/mine") == "/home/learner/mine\n"


def test_a_new_worker_replaces_the_spares_since_their_image_may_be_old(host):
    def spares():
        return {each.id for each in server.containers() if each.status == "running"}

    server = host(spare_labs=1)
    earlier = eventually(spares)
    eventually(lambda: server.services().database.scalar(select(Lab).filter_by(state="running")))
    server.kill("worker")
    server.spawn("worker", "worker", spare_labs=1)
    eventually(lambda: (now := spares()) and now != earlier and len(now) == 1)


def test_a_check_waits_behind_learners_and_measures_each_lesson(host, tmp_path):
    server = host(max_labs=3)
    services = server.services()
    learners = [server.learner() for _ in range(4)]
    for learner in learners:
        learner.ok("POST", "/api/lab/start")
    eventually(lambda: learners[-1].lab()["reason"] == "host_full")
    (tmp_path / "1.md").write_text("```python\nheld = b'x' * 2**27; open('note', 'w').close()\n```")
    (tmp_path / "2.md").write_text("```bash\ncat note\n```\n\n```python\nheld\n```")
    version = services.operator_actions.add_course(tmp_path, "checked", publish=False).version

    def stored():
        return next(each for each, _ in services.library.versions() if each.id == version.id)

    learners[0].stop_lab()
    assert learners[-1].sh("echo in") == "in\n"
    assert stored().check_state == "wanted"
    learners[1].stop_lab()
    eventually(lambda: stored().check_state == "done")
    assert [(each["file"], each["line"]) for each in stored().findings] == [("2.md", 5)]
    sizes = dict(services.database.rows(select(LessonMemory.lesson, LessonMemory.kernel_bytes)))
    assert sizes["checked/1"] > 2**27 > sizes["checked/2"]
    assert [each.lab()["state"] for each in learners[2:]] == ["running"] * 2
    eventually(lambda: not server.containers("keeper")[0].exec_run("ls -A /homes/.scratch").output)
    assert server.containers("throwaway") == []


def test_an_account_has_limits_on_runs_sockets_kernels_shells_and_stored_output(host):
    learner = host(stored_output_mb=1).learner()
    runs = [learner.start("read") for _ in range(50)]
    one_more = {"lesson": "basics/0", "kind": "cell", "source": "1"}
    assert learner.post("/api/runs", json=one_more).json()["code"] == "too_many_runs"
    learner.stop_lab()
    assert learner.wait(runs[-1])["status"] == "interrupted"

    with contextlib.ExitStack() as tabs:
        for _ in range(16):
            tabs.enter_context(learner.socket()).recv(60)
        with learner.socket() as refused, pytest.raises(ConnectionClosed, match="4429"):
            refused.recv(60)

    for number in range(13):
        learner.sh("true", lesson=f"basics/{number}")
    assert int(learner.sh("pgrep -c bash")) == 12
    busy = [learner.start("input()", "cell", f"basics/{number}") for number in range(4)]
    eventually(lambda: all(learner.look(each)["prompt"] is not None for each in busy))
    assert learner.cell("1")["reason"] == "too_many_kernels"
    learner.stop(busy[0])
    assert learner.cell("1")["status"] == "succeeded"

    noise = [learner.command("head -c 600000 /dev/urandom | base64")["id"] for _ in range(3)]
    eventually(lambda: learner.get(f"/api/runs/{noise[0]}").status_code == 404)
    assert learner.get(f"/api/runs/{noise[2]}").status_code == 200


def test_with_the_quota_off_new_homes_are_folders(host):
    server = host(home_quota="off")
    learner = server.learner()
    learner.sh("echo kept > note")
    learner.stop_lab()
    assert learner.sh("cat note") == "kept\n"
    assert any(not name.endswith(".img") for name in server.homes())
