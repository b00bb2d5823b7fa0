"""What one learner, or one course, can cost the others. Prints a Markdown table."""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from labrun_orchestrator.storage.tables import Progress, Run
from measuring import at_once, median, note, p95, peak_mb, repeated, restart_peak, seconds, timed
from sqlalchemy import insert
from support.authoring import Author, cell
from support.learner import Learner
from support.places import FIRST
from support.servers import Server

Row = tuple[str, str, str, float]
"""What is measured, its reference, its figure, and their ratio."""


class Flood(NamedTuple):
    """What is flooded, by which run, and for how long before the measuring begins."""

    what: str
    source: str
    kind: str
    seconds: int


REDRAWING = """
import pandas
from IPython.display import HTML, clear_output, display
table = pandas.DataFrame({name: range(2000) for name in "abcde"}).to_html()
for frame in range(10**9):
    clear_output(wait=True)
    display(HTML(f"<p>{frame}</p>{table}"))
"""
FLOODING = """
import os
for _ in range(10**9):
    widget.send({}, [os.urandom(20_000)])
"""
COMPUTING = "sum(number * number for number in range(20_000_000))"
FLOODS = {
    "terminals": Flood("their terminals", "while :; do seq 1000000; done", "command", 120),
    "cells": Flood("a cell's output", "while True: print('x' * 80)", "cell", 25),
    "disk": Flood(
        "the disk",
        "while :; do dd if=/dev/zero of=a bs=1M count=200 conv=fsync; done &>b",
        "command",
        15,
    ),
}
IMAGES = """
import os, time
from IPython.display import Image, display
for _ in range(7):
    display(Image(os.urandom(750_000), format="png"))
time.sleep(15)
"""


def redrawing(server: Server) -> Iterator[Row]:
    reader = server.learner()

    def page() -> None:
        reader.get(f"/lessons/{FIRST}").raise_for_status()

    quiet = repeated(100, page)
    for learners, tabs in ((1, 16), (15, 1)):
        flooders = [server.learner() for _ in range(learners)]
        at_once(lambda each: each.cell("import pandas"), flooders)
        # In a process of their own, or their reading would be in the times.
        watching = multiprocessing.get_context("fork").Process(
            target=_watch, args=[flooders * tabs]
        )
        watching.start()
        runs = {each: each.start(REDRAWING, "cell") for each in flooders}
        time.sleep(10)
        busy = repeated(100, page)
        stopped = [each.stop(run)["reason"] for each, run in runs.items()]
        watching.terminate()
        at_once(Learner.stop_lab, flooders)
        assert stopped == [None] * learners, stopped
        who = "one learner in 16 tabs" if tabs > 1 else "15 learners"
        for name, figure in (("median", median), ("95th percentile", p95)):
            title = f"Another's lesson page, {name}: quiet; beside {who} redrawing a table"
            yield _times(title, figure(quiet), figure(busy))


def endless_loops(server: Server) -> Iterator[Row]:
    learner, others = server.learner(), [server.learner() for _ in range(15)]
    quiet = repeated(5, lambda: learner.cell(COMPUTING))
    runs = {each: each.start("while True: pass", "cell") for each in others}
    time.sleep(60)
    busy = []
    for _ in range(5):
        busy.append(timed(learner.cell, COMPUTING))
        time.sleep(10)
    assert {each.look(run)["status"] for each, run in runs.items()} == {"running"}
    at_once(Learner.stop_lab, [learner, *others])
    title = "A computation, median: quiet; beside 15 loops that have run for a minute"
    yield _times(title, median(quiet), median(busy))


def flooding(flood: Flood, server: Server) -> Iterator[Row]:
    reader, flooders = server.learner(), [server.learner() for _ in range(15)]
    block = reader.blocks()[0]["id"]
    tasks = {
        "lesson page": lambda: reader.get(f"/lessons/{FIRST}").raise_for_status(),
        "autosave": lambda: reader.save(block, "edit", os.urandom(200).hex()),
    }
    quiet = {name: repeated(100, task) for name, task in tasks.items()}
    at_once(lambda each: each.sh("true"), flooders)
    watching = multiprocessing.get_context("fork").Process(target=_watch, args=[flooders])
    watching.start()
    runs = {each: each.start(flood.source, flood.kind) for each in flooders}
    time.sleep(flood.seconds)
    busy = {name: repeated(100, task) for name, task in tasks.items()}
    assert {each.look(run)["status"] for each, run in runs.items()} == {"running"}
    watching.terminate()
    at_once(Learner.stop_lab, flooders)
    for task in tasks:
        for name, figure in (("median", median), ("95th percentile", p95)):
            title = f"Another's {task}, {name}: quiet; beside 15 labs that flood {flood.what}"
            yield _times(title, figure(quiet[task]), figure(busy[task]))


def _watch(tabs: list[Learner]) -> None:
    def read(learner: Learner) -> None:
        with learner.socket() as socket:
            for message in socket:
                if isinstance(message, bytes):  # Or the terminal would send no more.
                    socket.send(json.dumps({"type": "drawn", "bytes": len(message)}))

    at_once(read, tabs)


def widgets(server: Server) -> Iterator[Row]:
    reader = server.learner()
    tasks = {
        "lesson page": lambda: reader.get(f"/lessons/{FIRST}").raise_for_status(),
        "warm cell": lambda: reader.cell("1"),
    }
    quiet = {name: repeated(100, task) for name, task in tasks.items()}
    (flooder := server.learner()).cell("import ipywidgets; widget = ipywidgets.Button()")
    model = flooder.cell("print(widget.model_id, end='')")["text"]
    sending = multiprocessing.get_context("fork").Process(target=_flood, args=[flooder, model])
    sending.start()
    flooder.start(FLOODING, "cell")
    time.sleep(10)
    busy = {name: repeated(100, task) for name, task in tasks.items()}
    assert sending.is_alive()
    sending.terminate()
    flooder.stop_lab()
    for task in tasks:
        for name, figure in (("median", median), ("95th percentile", p95)):
            title = f"Another's {task}, {name}: quiet; beside a flood of widget messages, both ways"
            yield _times(title, figure(quiet[task]), figure(busy[task]))


def _flood(learner: Learner, model: str) -> None:
    with learner.websocket("/api/widgets") as socket:
        socket.send(b'o1 {"type": "want", "id": "%s"}\n' % model.encode())

        def write() -> None:
            while True:
                socket.send(b"k" + b'1 {"type": "ready"}\n' * 50)

        at_once(lambda job: job(), [write, lambda: sum(map(len, socket))])


def waiting(server: Server) -> Iterator[Row]:
    learner = server.learner()

    def read(address: str) -> None:
        with learner.stream("GET", address) as reply:
            assert sum(map(len, reply.iter_bytes())) > 7_000_000

    for doing, route in (("waiting for", "?wait=60"), ("following", "/events")):
        addresses = [f"/api/runs/{learner.start(IMAGES, 'cell')}{route}"] * 60
        time.sleep(8)
        title = f"Web's memory: before; at its peak, with 60 calls {doing} 7 MB of images"
        yield _memory(title, server, "web", partial(at_once, read, addresses))
    learner.stop_lab()


def course_files(server: Server) -> Iterator[Row]:
    def first_run(files: dict[str, bytes]) -> Callable[[], object]:
        (author := Author(server, server.folder)).publish(cell("1"), files)
        (learner := server.learner()).sh("true")
        return lambda: learner.sh("true", lesson=author.lesson)

    large = first_run({name: os.urandom(200 * 2**20) for name in ("a.bin", "b.bin")})
    title = "The worker's memory: before; at its peak, delivering two files of 200 MB"
    yield _memory(title, server, "worker", large)
    small = {f"data/{number}.txt": os.urandom(1000) for number in range(9000)}
    one, many = first_run({"all.bin": b"".join(small.values())}), first_run(small)
    yield _times("A first run: with 9 MB in one file; in 9,000", timed(one), timed(many))


def failed_blocks(server: Server) -> Iterator[Row]:
    def opening(count: int) -> float:
        author, learner = Author(server, server.folder), server.learner()
        author.publish("".join(cell(f"x{n + 1} = x{n}") for n in range(count)))
        blocks, services = learner.blocks(author.lesson), server.services()
        account = services.directory.get(learner.email).id
        failed = services.runs.get(account, learner.run_block(blocks[0], author.lesson)["id"])
        copied = ("account_id", "lab_id", "version_id", "lesson", "kind", "language", "status")
        run = {name: getattr(failed, name) for name in (*copied, "events", "size", "ended_at")}
        its = {"account_id": account, "lesson": author.lesson, "passed": False}
        with services.database.write() as session:
            for number, block in enumerate(blocks[1:], 1):
                key = {"block": block["id"]}
                error, run_id = f"NameError: name 'x{number}' is not defined", f"{account}-{number}"
                more = {"id": run_id, "source": block["source"], "error": error}
                session.execute(insert(Run), run | key | more)
                session.execute(insert(Progress), its | key | {"run_id": run_id})

        def read_all() -> None:
            with learner.socket(author.lesson) as socket:
                said = (json.loads(each)["type"] for each in socket if isinstance(each, str))
                results = (kind for kind in said if kind == "run")
                for _ in blocks:
                    next(results)

        return timed(read_all)

    yield _times(
        "Opening a lesson: with 150 failed blocks; with 1,500", opening(150), opening(1500)
    )


def _times(title: str, reference: float, figure: float) -> Row:
    return title, seconds(reference), seconds(figure), figure / reference


def _memory(title: str, server: Server, process: str, work: Callable[[], object]) -> Row:
    before = restart_peak(pid := server.processes[process].pid)
    work()
    peak = peak_mb(pid)
    return title, f"{before:.0f} MB", f"{peak:.0f} MB", peak / before


def main() -> None:
    every = (waiting, course_files, failed_blocks, redrawing, widgets, endless_loops)
    parts = {each.__name__: each for each in every}
    parts |= {name: partial(flooding, flood) for name, flood in FLOODS.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    lines = ["| What | Reference | Figure | Ratio |", "| --- " * 4 + "|"]
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        for name in parser.parse_args().only or parts:
            for title, reference, figure, ratio in parts[name](server):
                lines.append(f"| {title} | {reference} | {figure} | {ratio:.1f} |")
                note(lines[-1])
    print("\n".join(lines))


if __name__ == "__main__":
    main()
