"""labrun beside JupyterHub and the bare Docker SDK, in one run. Prints a Markdown table."""

import argparse
import json
import shlex
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labrun_orchestrator.settings import Settings
from measuring import at_once, median, note, p95, repeated, rss_mb, timed
from peers import BareDocker, Hub, jupyterhub, run_cell
from report import Row, chart, table
from support.learner import Learner
from support.places import eventually
from support.servers import Server

COMMAND = 'python3 -c "print(1)"'
SPARES = Settings.model_fields["spare_labs"].default


class Labrun:
    """Through the public API. A run is timed to its stored result, which is after its output."""

    def __init__(self, server: Server) -> None:
        self.server = server
        visitor = server.visitor()
        lessons = {
            each["id"]: visitor.blocks(each["id"]) for each in visitor.ok("GET", "/api/lessons")
        }
        commands = {
            key: [b for b in blocks if b["kind"] == "command"] for key, blocks in lessons.items()
        }
        self.lesson, self.commands = next((key, found) for key, found in commands.items() if found)

    def run(self, learner: Learner, kind: str, source: str) -> str:
        asked = {"lesson": self.lesson, "kind": kind, "source": source}
        run = learner.post("/api/runs?wait=600", json=asked, timeout=700).json()
        assert run.get("status") == "succeeded", run
        return str(run["text"])

    def cell(self, learner: Learner) -> None:
        assert self.run(learner, "cell", "print(1)") == "1\n"

    def command(self, learner: Learner) -> None:
        assert self.run(learner, "command", COMMAND) == "1\n"

    def come_to_rest(self, *learners: Learner) -> None:
        """With those labs stopped, and the spares back."""
        for learner in learners:
            learner.ok("POST", "/api/lab/stop")
        for learner in learners:
            learner.lab_becomes("stopped")
        eventually(lambda: len(self.server.containers()) == SPARES, 300)
        time.sleep(2.5)


def starts(ours: Labrun, hub: Hub, samples: int) -> Iterator[Row]:
    theirs, new, command, cell = [], [], [], []
    for _ in range(samples):
        learner, user = ours.server.learner(), hub.new_user()
        ours.come_to_rest()
        theirs.append(timed(hub.start_and_run_a_cell, user))
        hub.stop(user)
        for times, work in ((new, ours.cell), (command, ours.command), (cell, ours.cell)):
            times.append(timed(work, learner))
            ours.come_to_rest(learner)
    yield Row("New learner, first cell", new, theirs, "JupyterHub", 1 / 20)
    yield Row("Returning learner, first command", command, theirs, "JupyterHub", 1 / 8)
    yield Row("Returning learner, first cell", cell, theirs, "JupyterHub", 1 / 3)


def thirty(ours: Labrun, hub: Hub) -> Iterator[Row]:
    learners, users = (
        [ours.server.learner() for _ in range(30)],
        [hub.new_user() for _ in range(30)],
    )
    ours.come_to_rest()
    mine = at_once(ours.cell, learners)
    ours.come_to_rest(*learners)
    theirs = at_once(hub.start_and_run_a_cell, users)
    at_once(hub.stop, users)
    yield Row("30 new learners at once, first cell", mine, theirs, "JupyterHub", 1 / 4)


def warm(ours: Labrun, hub: Hub, bare: BareDocker) -> Iterator[Row]:
    learner, user, container = ours.server.learner(), hub.new_user(), bare.start()
    ours.command(learner)
    ours.come_to_rest(learner)  # Its first lab was a spare, which has a kernel.
    mine = repeated(100, lambda: ours.command(learner))
    theirs = repeated(100, lambda: container.exec_run(shlex.split(COMMAND)))
    yield Row(f"Warm `{COMMAND}`", mine, theirs, "SDK exec", 0.6)
    with_shell = rss_mb(ours.server.container_of(learner))

    hub.start(user)
    with hub.kernel(user) as kernel:
        mine = repeated(100, lambda: ours.cell(learner))
        yield Row("Warm cell", mine, repeated(100, lambda: run_cell(kernel)), "JupyterHub", 3)
        with_kernel, hubs = rss_mb(ours.server.container_of(learner)), [rss_mb(hub.container(user))]

    with learner.page(ours.lesson) as page, hub.terminal(user) as terminal:
        while "$" not in terminal.recv(60):
            pass

        def type_ours() -> None:
            page.type("Q")
            page.shows("Q")

        def type_theirs() -> None:
            terminal.send(json.dumps(["stdin", "Q"]))
            while "Q" not in terminal.recv(60):
                pass

        yield Row(
            "Keystroke to echo",
            repeated(100, type_ours),
            repeated(100, type_theirs),
            "JupyterLab",
            2,
        )
    yield Row("Lab memory with a shell", [with_shell], hubs, "JupyterHub", 1 / 8, "MB")
    yield Row("Lab memory with a kernel as well", [with_kernel], hubs, "JupyterHub", 1 / 2, "MB")
    hub.stop(user)
    bare.remove_all()
    ours.come_to_rest(learner)


def burst(ours: Labrun, bare: BareDocker, size: int) -> Iterator[Row]:
    def by_sdk(_: int) -> list[str]:
        container = bare.start()
        programs = [shlex.split(block["source"])[3:] for block in ours.commands]
        return [container.exec_run(program).output.decode() for program in programs]

    began = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        (wanted,) = {tuple(texts) for texts in pool.map(by_sdk, range(size))}
    theirs = time.perf_counter() - began
    bare.remove_all()

    def by_labrun(learner: Learner) -> None:
        learner.sign_up()
        assert tuple(ours.run(learner, "command", b["source"]) for b in ours.commands) == wanted

    visitor, learners = ours.server.visitor(), [ours.server.visitor() for _ in range(size)]

    def read_lesson() -> None:
        visitor.get(f"/lessons/{ours.lesson}").raise_for_status()

    quiet, during, over = repeated(100, read_lesson), [], threading.Event()

    def keep_reading() -> None:
        while not over.wait(0.2):
            during.append(timed(read_lesson))

    (reader := threading.Thread(target=keep_reading)).start()
    try:
        mine = max(at_once(by_labrun, learners))
    finally:
        over.set()
        reader.join()
    yield Row(f"{size} learners sign up and run the commands, in all", [mine], [theirs], "SDK", 1.3)
    yield Row(
        "Lesson page in that burst, 95th percentile",
        [p95(during)],
        [median(quiet)],
        "quiet median",
        10,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "course",
        type=lambda path: Path(path).resolve(),
        help="its first lesson with commands is used",
    )
    parser.add_argument("--only", nargs="+", default=["starts", "thirty", "warm", "burst"])
    parser.add_argument("--samples", type=int, default=10, help="of each kind of start")
    parser.add_argument("--learners", type=int, default=200)
    parser.add_argument("--chart", type=Path, help="where to write the SVG")
    wishes = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "courses").mkdir()
        (folder / "courses" / wishes.course.name).symlink_to(wishes.course)
        with (
            Server(folder, courses=folder / "courses", spare_labs=SPARES) as server,
            jupyterhub(folder) as hub,
        ):
            ours = Labrun(server)
            bare = BareDocker((wishes.course.parent / ours.lesson).parent)
            parts = {
                "starts": starts(ours, hub, wishes.samples),
                "thirty": thirty(ours, hub),
                "warm": warm(ours, hub, bare),
                "burst": burst(ours, bare, wishes.learners),
            }
            try:
                for row in (row for name in wishes.only for row in parts[name]):
                    rows.append(row)
                    note(row.line())
            finally:
                bare.remove_all()
    print(f"JupyterHub {hub.version}\n\n{table(rows)}")
    if wishes.chart:
        wishes.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
