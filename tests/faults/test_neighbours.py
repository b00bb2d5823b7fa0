"""One lab does its worst, under the default limits but for a small home, beside another."""

import re
from pathlib import Path

import pytest
from support.places import eventually
from support.servers import SMALL_HOME_MB, Server

MB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    extension = Path(__file__).with_name("unruly_agent")
    with Server(
        tmp_path_factory.mktemp("server"), lab_extension=extension, home_mb=SMALL_HOME_MB
    ) as running:
        yield running


@pytest.fixture(scope="module")
def neighbour(server):
    learner = server.learner()
    learner.cell("kept = 'fine'")
    return learner


def peak_memory(server):
    statuses = (
        Path(f"/proc/{server.processes[n].pid}/status").read_text() for n in ("web", "worker")
    )
    return max(int(re.search(r"VmHWM:\s+(\d+)", each)[1]) * 1024 for each in statuses)


@pytest.fixture
def rogue(server, neighbour):
    """A learner whose lab's limits have been confirmed. Afterwards, all must still be well."""
    learner = server.learner()
    learner.sh("echo mine > ~/note")
    limits = server.container_of(learner).attrs["HostConfig"]
    assert (limits["Memory"], limits["PidsLimit"], limits["CpuQuota"]) == (1024 * MB, 256, 100_000)
    assert learner.sh("cat /sys/fs/cgroup/{pids/,}pids.max 2>/dev/null; true") == "256\n"
    assert int(learner.sh("df --output=size -B1 ~ | tail -1")) <= SMALL_HOME_MB * MB
    yield learner
    is_well(neighbour)
    assert peak_memory(server) < 350 * MB
    learner.ok("POST", "/api/lab/restart")
    assert learner.sh("cat ~/note") == "mine\n"
    learner.stop_lab()


def is_well(neighbour):
    assert neighbour.sh("echo fine > file; cat file") == "fine\n"
    assert neighbour.cell("print(kept)")["text"] == "fine\n"


@pytest.mark.parametrize(
    "source",
    [
        "for n in $(seq 32); do sh -c 'while :; do :; done' & done; echo go; wait",
        "echo go; cat /dev/urandom",
        "echo go; python3 -c 'import os\nwhile True:\n  try: os.fork()\n  except OSError: pass'",
    ],
    ids=["spinning", "flooding", "forking"],
)
def test_endless_work_can_be_stopped(rogue, neighbour, source):
    run_id = rogue.start(source)
    rogue.wait_for_text(run_id, "go")
    for _ in range(3):
        is_well(neighbour)
    assert rogue.stop(run_id)["status"] == "stopped"
    assert rogue.sh("echo recovered").startswith("recovered\n")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(3)'", "process_limit"),
        ("python3 -c 'a = []\nwhile True: a.append(b\"x\" * 10**7)'", "out_of_memory"),
        ("cat /dev/zero > /tmp/big", "tmp_full"),
        ('python3 -c \'for n in range(10**6): open(f"/tmp/{n}", "w")\'', "tmp_full"),
        ('python3 -c \'for n in range(10**6): open(f"{n}", "w")\'', "disk_full"),
    ],
    ids=["processes", "memory", "tmp", "tmp inodes", "home inodes"],
)
def test_the_learner_is_told_which_limit_they_met(rogue, source, reason):
    run = rogue.command(source)
    assert (run["status"], run["reason"], bool(run["message"])) == ("failed", reason, True)


def test_many_small_processes_do_not_get_the_agent_killed(server, rogue):
    lab = server.container_of(rogue).id
    hog = "python3 -Sc 'import time; a = b\"x\" * 9 * 10**6; time.sleep(3)'"
    rogue.command(f"for n in $(seq 130); do {hog} & done; wait")
    assert rogue.sh("echo alive").startswith("alive\n")
    assert server.container_of(rogue).id == lab


def test_the_hosts_disk_grows_by_the_quota_at_most_and_gets_it_back(server, rogue):
    before = sum(server.homes().values())
    assert rogue.command("cat /dev/zero > big; s=$?; sync -f .; (exit $s)")["reason"] == "disk_full"
    assert 0.7 < (sum(server.homes().values()) - before) / (SMALL_HOME_MB * MB) <= 1
    rogue.sh("rm big; sync -f .")
    eventually(lambda: sum(server.homes().values()) - before < 0.2 * SMALL_HOME_MB * MB)


def test_writing_is_limited_and_a_backup_waits_for_it(server, rogue, neighbour, tmp_path):
    limits = "cat /sys/fs/cgroup/{blkio/blkio.throttle.write_bps_device,io.max} 2>/dev/null; true"
    home = rogue.sh("mountpoint -d ~").strip()
    assert re.search(rf"^{home} (.* wbps=)?{10 * MB}\b", rogue.sh(limits), re.M)
    run_id = rogue.start("dd if=/dev/zero of=a bs=1M count=105; echo go; sync a")
    rogue.wait_for_text(run_id, "go")
    assert server.labrun("backup", tmp_path / "whole.zip").stdout.strip().endswith("whole.zip")
    is_well(neighbour)
    assert rogue.wait(run_id)["status"] == "succeeded"


@pytest.mark.parametrize("how", ["garbage", "endless-line", "endless-message", "wrong-shape"])
def test_an_agent_that_breaks_the_rules_loses_its_lab(rogue, how):
    run = rogue.command(f"misbehave {how}")
    assert (run["status"], run["reason"]) == ("interrupted", "lab_failed")
    assert rogue.lab_becomes("stopped")["reason"] == "lab_failed"


def test_an_agent_that_ignores_the_output_limit_is_cut_by_the_worker(rogue):
    run = rogue.command("misbehave flood")
    assert (len(run["text"]), run["truncated"]) == (1_000_000, True)


def test_an_agent_cannot_speak_for_another_lab(rogue, neighbour):
    theirs = neighbour.start("echo go; read; echo got $REPLY")
    neighbour.wait_for_text(theirs, "go")
    own = rogue.command(f"misbehave impostor {theirs}")
    assert (own["status"], own["text"]) == ("succeeded", "forged"), "the frames were accepted"
    assert own["reason"] == "lab_failed", "an agent may not give the platform's reasons"
    neighbour.ok("POST", f"/api/runs/{theirs}/input", {"text": "mine"})
    assert neighbour.wait(theirs)["text"] == "go\nmine\ngot mine\n"
