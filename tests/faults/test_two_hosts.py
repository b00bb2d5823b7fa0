import os
import signal
import time
from pathlib import Path

import docker
import pytest
from labrun_orchestrator.admin.queries import LabQuery
from labrun_orchestrator.storage.tables import Host
from sqlalchemy import update
from support.places import eventually, needs_shared
from support.second_engine import copy_lab_image, start_second_engine
from support.servers import Server

pytestmark = [needs_shared, pytest.mark.slow, pytest.mark.alone]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    address, folder = start_second_engine(), tmp_path_factory.mktemp("two")
    with Server(folder, host_name="one", max_labs=2) as running:
        running.second = docker.DockerClient(address, timeout=600)
        copy_lab_image(address)
        token = running.labrun(
            *("host", "token", "127.0.0.1"),
            *("--database-port", running.ports["postgres"], "--redis-port", running.ports["redis"]),
        ).stdout.strip()
        # Nothing but the token tells this host where the others are.
        own = {"data_dir": folder / "second", "database_url": "", "redis_url": "", "max_labs": 50}
        running.join = lambda: running.spawn(
            "second",
            "host",
            "join",
            token,
            variables={"DOCKER_HOST": address},
            host_name="two",
            **own,
        )
        running.join()
        eventually(lambda: len(running.services().hosts.serving()) == 2, 300)
        yield running
        running.stop()
        running.spawn("destroy", "destroy", "--yes", variables={"DOCKER_HOST": address}, **own)
        assert running.processes["destroy"].wait() == 0


def host_of(server, learner):
    (lab,) = server.services().admin_queries.labs(LabQuery(search=learner.email)).items
    return lab.host


def with_a_note(server):
    learner = server.learner()
    learner.sh(f"echo {learner.email} > note")
    return learner


def test_new_labs_go_where_there_is_room_and_learners_return_to_their_homes(server):
    first = with_a_note(server)
    assert (host_of(server, first), len(server.containers(engine=server.second))) == ("two", 1)
    first.stop_lab()
    server.labrun("host", "drain", "two")
    second = with_a_note(server)
    assert host_of(server, second) == "one"
    with first.page() as page:
        page.type("cat note\r")
        assert page.shows(first.email)
    assert host_of(server, first) == "two"
    server.labrun("host", "drain", "two", "--undo")


def test_a_dead_hosts_learners_are_told_so_and_get_their_homes_back(server):
    learner, services = with_a_note(server), server.services()
    run_id = learner.start("echo go; sleep 999")
    learner.wait_for_text(run_id, "go")
    server.kill("second")
    services.database.change(
        update(Host).filter_by(name="two").values(heartbeat_at=time.time() - 3600)
    )
    assert (learner.lab()["state"], learner.lab()["reason"]) == ("failed", "host_down")
    assert learner.post("/api/lab/start").status_code == 503
    assert "down" in server.labrun("host", "list").stdout
    services.retention.end_runs_of_dead_hosts()
    assert (learner.look(run_id)["status"], learner.look(run_id)["reason"]) == (
        "interrupted",
        "host_down",
    )
    assert host_of(server, with_a_note(server)) == "one"
    server.join()
    learner.lab_becomes("stopped")
    assert learner.sh("cat note") == f"{learner.email}\n"


def test_after_an_engine_restart_each_learner_has_their_own_home(server):
    eventually(lambda: len(server.services().hosts.serving()) == 2)
    learners = [with_a_note(server) for _ in range(3)]
    assert {host_of(server, each) for each in learners} == {"two"}
    run_id = learners[0].start("echo once >> starts; echo go; sleep 999")
    learners[0].wait_for_text(run_id, "go")
    os.kill(int(Path("/run/offline-docker/second/pid").read_text()), signal.SIGKILL)
    eventually(lambda: not server.services().hosts.get("two").ready)
    start_second_engine()
    assert learners[0].wait(run_id)["status"] == "interrupted"
    for learner in reversed(learners):
        learner.lab_becomes("stopped")
        assert learner.sh("cat note") == f"{learner.email}\n"
    assert learners[0].sh("cat starts") == "once\n"
