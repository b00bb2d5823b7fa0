"""Each part is killed during a streaming run, and comes back."""

import contextlib
import random
import time

import docker
import pytest
from labrun_orchestrator.admin.queries import LabQuery
from labrun_orchestrator.storage import tables
from sqlalchemy import delete, update
from support.learner import Learner
from support.places import FIRST, eventually, free_port
from support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


# Counts its starts, and prints numbers until the test lets it finish.
STREAMING = (
    "echo started >> starts; n=0; "
    "until [ -e /tmp/finish ]; do echo $((n += 1)); sleep 0.05; done; echo last"
)


def restart_process(name):
    def fault(server, meanwhile):
        server.kill(name)
        meanwhile()
        server.spawn(name, name)

    return fault


def restart_container(name):
    def fault(server, meanwhile):
        getattr(server, name).kill()
        meanwhile()
        getattr(server, name).start()

    return fault


def empty_redis(server, meanwhile):
    meanwhile()
    server.services().bus.redis.flushall()


def kill_keeper(server, meanwhile):
    server.containers("keeper")[0].kill()
    meanwhile()


FAULTS = {
    "web": restart_process("web"),
    "worker": restart_process("worker"),
    "redis": restart_container("redis"),
    "postgres": restart_container("postgres"),
    "redis emptied": empty_redis,
    "keeper": kill_keeper,
}


@pytest.mark.parametrize("part", FAULTS)
def test_a_run_carries_on_whole_and_the_kernel_keeps_its_variables(server, part):
    learner = server.learner()
    edit = {"lesson": FIRST, "key": learner.blocks()[0]["id"], "kind": "edit", "text": "saved"}
    learner.ok("PUT", "/api/work", edit)
    learner.cell("kept = 'variable'")
    run_id, waiting = learner.start(STREAMING), learner.start("echo waited >> starts")
    learner.wait_for_text(run_id, "3\n")
    lab = server.container_of(learner)

    def finish_the_run():
        time.sleep(1)  # So that some of its output falls into the outage.
        lab.exec_run("touch /tmp/finish")

    FAULTS[part](server, finish_the_run)
    eventually(server.is_healthy)
    *numbers, last = learner.wait(run_id)["text"].split()
    assert (numbers, last) == ([str(n) for n in range(1, len(numbers) + 1)], "last")
    assert [learner.wait(each)["status"] for each in (run_id, waiting)] == ["succeeded"] * 2
    assert learner.sh("cat starts") == "started\nwaited\n"
    assert learner.cell("print(kept)")["text"] == "variable\n"
    assert learner.ok("GET", "/api/work", lesson=FIRST)[0]["text"] == "saved"
    assert server.learner().sh("echo new") == "new\n"


@pytest.mark.parametrize("part", ["worker", "redis"])
def test_runs_and_stops_accepted_during_an_outage_happen_after_it(server, part):
    learner, newcomer, accepted = server.learner(), server.learner(), []
    running = learner.start("echo go; sleep 999")
    learner.wait_for_text(running, "go")

    def ask():
        learner.ok("POST", f"/api/runs/{running}/stop")
        accepted.extend(each.start("echo x >> n; cat n") for each in (learner, newcomer))
        if part == "redis":
            assert learner.get("/api/health").json()["code"] == "no_redis"

    FAULTS[part](server, ask)
    assert learner.wait(running)["status"] == "stopped"
    assert [learner.wait(accepted[0])["text"], newcomer.wait(accepted[1])["text"]] == ["x\n"] * 2
    eventually(server.is_healthy)


@pytest.mark.parametrize("worker_away", [False, True])
def test_a_killed_lab_interrupts_its_run_and_loses_no_file(server, worker_away):
    learner = server.learner()
    run_id = learner.start(STREAMING)
    learner.wait_for_text(run_id, "3\n")
    lab = server.container_of(learner)
    FAULTS["worker"](server, lab.kill) if worker_away else lab.kill()
    run = learner.wait(run_id)
    assert (run["status"], run["reason"], run["text"][:6]) == (
        "interrupted",
        "lab_stopped",
        "1\n2\n3\n",
    )
    assert learner.lab_becomes("stopped")["reason"] == "lab_lost"
    assert learner.sh("cat starts") == "started\n"


def test_an_open_page_gets_its_terminal_back_after_a_worker_restart(server):
    learner = server.learner()
    with learner.page() as page:
        page.type("A=kept\r")
        page.shows("A=kept")
        page.messages.clear()
        FAULTS["worker"](server, lambda: None)
        page.hears(lambda message: message["type"] == "terminal")
        page.type("echo $A$A\r")
        assert page.shows("keptkept")


def test_several_web_processes_serve_one_learner(server):
    other_port = free_port()
    server.spawn("web2", "web", port=other_port, web_processes=2)
    learner = server.learner()
    with Learner(f"http://127.0.0.1:{other_port}", cookies=dict(learner.cookies)) as elsewhere:
        eventually(lambda: server.is_healthy(f"http://127.0.0.1:{other_port}"))
        with elsewhere.page() as page:
            run_id = learner.start("echo $((6 * 7))")
            page.shows("42")
            assert elsewhere.wait(run_id)["text"] == "42\n"
    (process := server.processes.pop("web2")).terminate()
    process.wait()


def test_a_home_that_is_missing_is_never_replaced_by_an_empty_one(server):
    learner = server.learner()
    before = set(server.homes())
    learner.sh("echo mine > note")
    learner.stop_lab()
    (home,) = set(server.homes()) - before
    keeper = server.containers("keeper")[0]
    keeper.exec_run(f"mv /homes/{home} /homes/.away")
    assert learner.command("true")["reason"] == "home_missing"
    assert learner.lab()["state"] == "failed"
    keeper.exec_run(f"mv /homes/.away /homes/{home}")
    assert learner.sh("cat note") == "mine\n"


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_any_order_of_start_stop_reset_run_and_kill(server, seed):
    chance, learners = random.Random(seed), [server.learner() for _ in range(3)]
    runs = {each: [] for each in learners}
    for step in range(70):
        learner = chance.choice(learners)
        action = chance.choices(
            ("run", "start", "stop", "reset", "kill", "wait"), (8, 2, 2, 1, 2, 3)
        )[0]
        if action == "run":
            source = f"echo {learner.email}:{step} >> ~/log; sleep 0.0{chance.randrange(9)}"
            runs[learner].append((learner.start(source), f"{learner.email}:{step}"))
        elif action == "kill":
            with contextlib.suppress(docker.errors.APIError):  # It may not be running.
                server.container_of(learner).kill()
        elif action == "wait" and runs[learner]:
            learner.wait(runs[learner][-1][0])
        elif action != "wait":
            learner.ok("POST", f"/api/lab/{action}")
            if action == "reset":
                runs[learner] = [(run_id, None) for run_id, _ in runs[learner]]

    for learner, started in runs.items():
        ended = {line: learner.wait(run_id)["status"] for run_id, line in started}
        # A kill that has not been noticed yet may still interrupt one run.
        listing = eventually(lambda it=learner: it.command("touch ~/log; cat ~/log; echo")["text"])
        lines = listing.split()
        assert len(lines) == len(set(lines))
        assert set(lines) <= set(ended)
        assert {line for line, status in ended.items() if line and status == "succeeded"} <= set(
            lines
        )
    services = server.services()
    running = len(services.admin_queries.labs(LabQuery(state="running")).items)
    eventually(lambda: len(server.containers()) == running)


def test_old_runs_go_and_each_blocks_last_result_stays(server):
    learner, services = server.learner(), server.services()
    old, latest = (learner.run_block(learner.blocks()[0])["id"] for _ in range(2))
    services.database.change(update(tables.Run).values(created_at=time.time() - 200 * 86400))
    services.retention.delete_expired()
    assert [learner.get(f"/api/runs/{each}").status_code for each in (old, latest)] == [404, 200]


def test_with_an_emptied_database_orphans_go_and_homes_and_strangers_stay(server, regular):
    regular.sh("A=untouched")
    server.learner().sh("true")
    homes = set(server.homes())

    def empty_the_database():
        with server.services().database.write() as session:
            for table in reversed(tables.Table.metadata.sorted_tables):
                session.execute(delete(table))

    FAULTS["worker"](server, empty_the_database)
    eventually(lambda: server.is_healthy() and not server.containers())
    eventually(lambda: server.services().hosts.all()[0].report["unknown_homes"] == len(homes))
    assert set(server.homes()) == homes
    assert regular.sh("echo $A") == "untouched\n"
