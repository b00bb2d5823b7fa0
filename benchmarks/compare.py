"""labrun beside JupyterHub and the bare Docker SDK, in one run. Prints a Markdown table."""

import argparse
import contextlib
import json
import math
import shlex
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labrun_orchestrator.storage.tables import Classroom
from measuring import PeerFailed, at_once, median, note, p95, repeated, rss_mb, timed
from peers import BareDocker, Hub, jupyterhub, may_fail, run_cell
from report import Row, chart, table
from sqlalchemy import select
from support.authoring import cell
from support.learner import Learner, Page
from support.places import eventually
from support.servers import Server

COMMAND = 'python3 -c "print(1)"'
REAL_LESSON = "real/lesson"
REAL_CELL = """\
import pandas as pd
import matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression

table = pd.DataFrame({"hours": [1, 2, 3], "marks": [2, 4, 6]})
print(round(LinearRegression().fit(table[["hours"]], table["marks"]).coef_[0]))"""
READING_SECONDS = 15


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

    def run(self, learner: Learner, kind: str, source: str, lesson: str | None = None) -> str:
        asked = {"lesson": lesson or self.lesson, "kind": kind, "source": source}
        run = learner.post("/api/runs?wait=600", json=asked, timeout=700).json()
        assert run.get("status") == "succeeded", run
        return str(run["text"])

    def cell(self, learner: Learner) -> None:
        assert self.run(learner, "cell", "print(1)") == "1\n"

    def real_cell(self, learner: Learner) -> None:
        assert self.run(learner, "cell", REAL_CELL, REAL_LESSON) == "2\n"

    def until_output(self, learner: Learner, page: Page) -> float:
        """Times a cell as a page runs it, to its first output on the page's socket."""
        page.messages.clear()
        began = time.perf_counter()
        run = learner.start("print(1)", "cell", self.lesson)
        page.hears(lambda it: it["type"] == "events" and it["run"]["id"] == run and it["events"])
        taken = time.perf_counter() - began
        time.sleep(0.1)
        return taken

    def command(self, learner: Learner) -> None:
        assert self.run(learner, "command", COMMAND) == "1\n"

    def come_to_rest(self, *learners: Learner) -> None:
        """With those labs stopped, and the spares back."""
        for learner in learners:
            learner.ok("POST", "/api/lab/stop")
        for learner in learners:
            learner.lab_becomes("stopped")
        before = None
        while before != (before := {each.id for each in self.server.containers()}):
            time.sleep(3)


def starts(ours: Labrun, hub: Hub, samples: int) -> Iterator[Row]:
    theirs, new, command, returning = [], [], [], []
    for _ in range(samples):
        learner, user = ours.server.learner(), hub.new_user()
        ours.come_to_rest()
        theirs.append(timed(hub.start_and_run_a_cell, user))
        timed(hub.stop, user)
        for times, work in ((new, ours.cell), (command, ours.command), (returning, ours.cell)):
            times.append(timed(work, learner))
            ours.come_to_rest(learner)
    yield Row("New learner, `print(1)`", new, theirs, "JupyterHub", 1 / 20)
    yield Row("Returning learner, first command", command, theirs, "JupyterHub", 1 / 8)
    yield Row("Returning learner, `print(1)`", returning, theirs, "JupyterHub", 1 / 3)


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
    yield Row("30 new learners at once, `print(1)`", mine, theirs, "JupyterHub", 1 / 20)


def reading(ours: Labrun, hub: Hub, samples: int) -> Iterator[Row]:
    def theirs(user: str) -> float:
        with contextlib.suppress(PeerFailed):
            hub.start(user)
            with hub.ready_kernel(user) as kernel:
                time.sleep(2)
                return timed(run_cell, kernel, REAL_CELL)
        return math.nan

    mine, hubs = [], []
    for _ in range(samples):
        with (learner := ours.server.learner()).page(REAL_LESSON):
            time.sleep(READING_SECONDS)
            mine.append(timed(ours.real_cell, learner))
        learner.stop_lab()
        hubs.append(theirs(user := hub.new_user()))
        timed(hub.stop, user)
    title = f"A real first cell, after {READING_SECONDS} s of reading"
    yield Row(title, mine, hubs, "ready JupyterHub", 1 / 10)


def out_of_turn(ours: Labrun, hub: Hub, samples: int) -> Iterator[Row]:
    """A learner who begins further down the lesson loses the preloaded kernel."""

    def theirs() -> None:
        with hub.kernel(user) as kernel:
            run_cell(kernel)

    hub.start(user := hub.new_user())
    mine, hubs = [], []
    for _ in range(samples):
        with (learner := ours.server.learner()).page(REAL_LESSON):
            time.sleep(READING_SECONDS / 2)
            mine.append(timed(ours.run, learner, "cell", "print(1)", REAL_LESSON))
        hubs.append(timed(theirs))
        learner.stop_lab()
    timed(hub.stop, user)
    yield Row("Another cell first, `print(1)`", mine, hubs, "a new JupyterHub kernel", 1)


def warmed_class(ours: Labrun, hub: Hub, size: int = 50) -> Iterator[Row]:
    teacher, services = ours.server.admin(), ours.server.services()
    made = teacher.ok("POST", "/api/classes", {"course": "real", "name": "Warm"})
    learners = [ours.server.learner() for _ in range(size)]
    for number, learner in enumerate(learners):
        learner.ok("POST", "/api/classes/join", {"code": made["code"], "name": f"No. {number}"})
    at_once(ours.command, learners)  # Returning learners get no spares.
    ours.come_to_rest(*learners)
    classroom = services.database.scalar(select(Classroom).filter_by(id=made["id"]))
    teacher.ok("POST", f"/api/classes/{made['id']}/warm", {"lesson": REAL_LESSON})
    taken = timed(eventually, lambda: services.warming.ready_labs(classroom) == size, 900)
    said = 60 * services.warming.minutes_ahead(classroom)
    ours.come_to_rest()
    mine = at_once(ours.real_cell, learners)
    ours.come_to_rest(*learners)
    yield Row(f"Warming up a class of {size}", [taken], [said], "the board's estimate", 1)

    users, kernels = [hub.new_user() for _ in range(size)], []
    at_once(hub.start, users)  # All of them first, or a kernel may take a server's port.
    at_once(lambda user: kernels.append(hub.ready_kernel(user)), users)
    time.sleep(5)
    theirs = at_once(lambda kernel: run_cell(kernel, REAL_CELL), kernels) if kernels else []
    for kernel in kernels:
        kernel.close()
    at_once(hub.stop, users)
    theirs += [math.nan] * (size - len(kernels))
    yield Row("That class runs the real cell at once", mine, theirs, "ready JupyterHub", 1 / 10)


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
        theirs = repeated(100, lambda: run_cell(kernel))
        yield Row("Warm cell, to its stored result", mine, theirs, "JupyterHub", 3)
        with_kernel, hubs = rss_mb(ours.server.container_of(learner)), [rss_mb(hub.container(user))]

    with learner.page(ours.lesson) as page, hub.terminal(user) as terminal:
        mine = [ours.until_output(learner, page) for _ in range(105)][5:]
        yield Row("Warm cell, to its first output on the page", mine, theirs, "JupyterHub", 2)
        with may_fail():
            while "$" not in terminal.recv(60):
                pass

        def type_ours() -> None:
            page.type("Q")
            page.shows("Q")

        @may_fail()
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
    parser.add_argument("--only", nargs="+", help="the parts to run")
    parser.add_argument("--samples", type=int, default=10, help="of each kind of start")
    parser.add_argument("--learners", type=int, default=200)
    parser.add_argument("--chart", type=Path, help="where to write the SVG")
    wishes = parser.parse_args()
    rows, cut_short = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "courses").mkdir()
        (folder / "courses" / wishes.course.name).symlink_to(wishes.course)
        (lesson := folder / "courses" / f"{REAL_LESSON}.md").parent.mkdir()
        lesson.write_text(f"# A real first cell\n\n{cell(REAL_CELL)}")
        server = Server(folder, courses=folder / "courses")
        del server.settings["spare_labs"]
        server.settings["public_url"] = server.url  # A server keeps more spares than a laptop.
        with server, jupyterhub(folder) as hub:
            ours = Labrun(server)
            bare = BareDocker((wishes.course.parent / ours.lesson).parent)
            parts = {
                "reading": reading(ours, hub, wishes.samples),
                "out-of-turn": out_of_turn(ours, hub, wishes.samples // 2 or 1),
                "class": warmed_class(ours, hub),
                "starts": starts(ours, hub, wishes.samples),
                "thirty": thirty(ours, hub),
                "warm": warm(ours, hub, bare),
                "burst": burst(ours, bare, wishes.learners),
            }
            try:
                for name in wishes.only or parts:
                    try:
                        for row in parts[name]:
                            rows.append(row)
                            note(row.line())
                    except PeerFailed as failure:
                        cut_short.append(f"The part `{name}` was cut short by a peer: {failure}")
            finally:
                bare.remove_all()
    print(f"JupyterHub {hub.version}", table(rows), *cut_short, sep="\n\n")
    if wishes.chart:
        wishes.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
