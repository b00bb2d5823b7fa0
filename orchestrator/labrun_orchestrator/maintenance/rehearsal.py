"""A class of simulated learners, played through a course over the installation's own API."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from ssl import SSLContext

import httpx
from attrs import Factory, define
from labrun_lab.waiting import race

from labrun_orchestrator.accounts.directory import Directory
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.accounts.signup import SignUp
from labrun_orchestrator.courses.catalogue import StoredCourse
from labrun_orchestrator.installation import Installation
from labrun_orchestrator.labs.hosts import Hosts, is_alive
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.states import UNFINISHED, RunStatus
from labrun_orchestrator.storage.tables import Account


@dataclass
class Results:
    """What a rehearsal has measured."""

    first_waits: list[float] = field(default_factory=list)
    """Seconds from a learner's first Run until their lab took it up."""
    block_times: list[float] = field(default_factory=list)
    """Seconds from each later Run to its result."""
    finished: int = 0
    faults: list[str] = field(default_factory=list)
    """What the platform did wrong."""
    failures: Counter[str] = field(default_factory=Counter)
    """By block. One that failed for everybody is the course's doing, and any other is ours."""
    cut_short: bool = False
    seconds: float = 0
    peak_labs: int = 0
    free_before: int = 0
    least_free: int = 0
    held_when_full: int | None = None
    """The fewest learners that were at work while others had to wait."""

    @property
    def peak_memory(self) -> int:
        return max(0, self.free_before - self.least_free)


Steps = list[tuple[str, Block]]


def plan(course: StoredCourse, learners: int, *, spread: bool) -> list[Steps]:
    """Each learner's blocks: the whole course, or spread out, one lesson each."""
    lessons = [[(key, block) for block in it.blocks] for key, it in course.lessons.items()]
    ways = [each for each in lessons if each] if spread else []
    ways = ways or [list(itertools.chain(*lessons))]
    return list(itertools.islice(itertools.cycle(ways), learners))


@define
class Rehearsal:
    """One class of simulated learners, who wait `pause` seconds between blocks."""

    _settings: Settings
    _installation: Installation
    _hosts: Hosts
    _labs: Labs
    _signup: SignUp
    _sessions: Sessions
    _directory: Directory
    _url: str
    _pause: float
    _on_step: Callable[[], None]
    _tries: Counter[str] = Factory(Counter)
    _results: Results = Factory(Results)
    _done: list[Account] = Factory(list)
    _tls: SSLContext = Factory(httpx.create_ssl_context)  # Slow to make, so all share one.

    async def play(self, plans: list[Steps]) -> Results:
        results, accounts = self._results, []
        results.free_before = results.least_free = self._measure()[0]
        try:
            for _ in plans:
                accounts.append(self._signup.create_simulated_learner())
            cookies = [self._cookie(account) for account in accounts]
            await race(self._play_all(accounts, cookies, plans), self._watch_memory())
        finally:
            for account in accounts:
                self._directory.delete(account.id)
        return results

    async def _play_all(
        self, accounts: list[Account], cookies: list[str], plans: list[Steps]
    ) -> None:
        results, began = self._results, time.monotonic()
        try:
            await asyncio.gather(*map(self._learn, accounts, cookies, plans, strict=True))
        finally:
            results.seconds = time.monotonic() - began
        for place, count in list(results.failures.items()):
            if count < self._tries[place]:
                results.faults += [f"{place} failed"] * results.failures.pop(place)
        await asyncio.sleep(3)  # For the hosts' next report.

    def _cookie(self, account: Account) -> str:
        secure = "https:" in (self._settings.url[:6], self._url[:6])
        name = self._installation.cookie_name("session", secure=secure)
        return f"{name}={self._sessions.open(account)}"

    async def _learn(self, account: Account, cookie: str, steps: Steps) -> None:
        headers = {"Cookie": cookie}
        if self._url.startswith("http:"):  # Straight to web, under a name that it always accepts.
            headers["Host"] = "localhost"
        async with httpx.AsyncClient(
            base_url=self._url, headers=headers, timeout=120, verify=self._tls, trust_env=False
        ) as client:
            try:
                for number, (lesson, block) in enumerate(steps):
                    await self._run(client, lesson, block, first=number == 0)
                    self._on_step()
                    await asyncio.sleep(self._pause)
                self._results.finished += 1
            except httpx.HTTPError as error:
                self._results.faults.append(str(error).partition("\n")[0] or type(error).__name__)
        self._done.append(account)

    async def _run(self, client: httpx.AsyncClient, lesson: str, block: Block, first: bool) -> None:
        began = time.monotonic()
        source = block.solved_source
        asked = {"lesson": lesson, "kind": block.kind, "source": source, "block": block.id}
        run = (await client.post("/api/runs?wait=5", json=asked)).raise_for_status().json()
        while run["status"] in UNFINISHED:
            if run["prompt"] is not None:
                await client.post(f"/api/runs/{run['id']}/stop")
            run = (await client.get(f"/api/runs/{run['id']}?wait=5")).raise_for_status().json()
        took = time.monotonic() - began
        if first:
            self._results.first_waits.append(took - (run["seconds"] or 0))
        else:
            self._results.block_times.append(took)
        place = f"{lesson}, line {block.line}"
        if run["status"] == RunStatus.INTERRUPTED or run["reason"] not in (None, "offline"):
            self._results.faults.append(f"{run['status']}: {run['reason']}")
            return
        self._tries[place] += 1
        if run["status"] == RunStatus.FAILED and not block.raises:
            self._results.failures[place] += 1

    async def _watch_memory(self) -> None:
        """Returns, and so ends the rehearsal, before it harms the server's real learners."""
        while not await asyncio.to_thread(self._is_short_of_memory):
            await asyncio.sleep(1)
            free, labs = await asyncio.to_thread(self._measure)
            self._results.least_free = min(self._results.least_free, free)
            self._results.peak_labs = max(self._results.peak_labs, labs)
            await asyncio.to_thread(self._make_room)
        self._results.cut_short = True

    def _is_short_of_memory(self) -> bool:
        least = self._settings.memory_reserve_mb * MB // 4
        return any(host.report["memory_free"] < least for host in self._hosts.serving())

    def _make_room(self) -> None:
        """Stops the labs of learners who are done, but only if others wait, as in a class."""
        reports = [host.report for host in self._hosts.serving()]
        if any(report["full"] for report in reports):
            held = sum(report["capacity"] for report in reports)
            self._results.held_when_full = min(held, self._results.held_when_full or held)
        if any(report["full"] or report["disk_low"] for report in reports):
            while self._done:
                self._labs.stop(self._done.pop().id)

    def _measure(self) -> tuple[int, int]:
        reports = [host.report for host in self._hosts.all() if is_alive(host)]
        return sum(r.get("memory_free", 0) for r in reports), sum(r["labs"] for r in reports)
