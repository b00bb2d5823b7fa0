"""Timing, and the figures made of it."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


class PeerFailed(Exception):
    """What labrun is compared with has failed. That is counted, and the benchmark goes on."""


def timed(work: Callable[..., object], *arguments: object) -> float:
    return _since(time.perf_counter(), work, *arguments)


def _since(began: float, work: Callable[..., object], *arguments: object) -> float:
    """Gives NaN for a peer's failure."""
    try:
        work(*arguments)
    except PeerFailed as failure:
        note(f"A peer failed: {failure}")
        return math.nan
    return time.perf_counter() - began


def repeated(times: int, work: Callable[[], object]) -> list[float]:
    """After a few rounds to warm up, and with pauses, as between a person's actions.

    Without the pauses, TCP's delayed acknowledgements would add 40 ms to each JupyterHub cell.
    """
    samples = []
    for _ in range(times + 5):
        samples.append(timed(work))
        time.sleep(0.1)
    return samples[5:]


def at_once[T](work: Callable[[T], object], each: Iterable[T]) -> list[float]:
    """The seconds from the common start until each one is done."""
    items = list(each)
    began = time.perf_counter()
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: _since(began, work, item), items))


median = statistics.median


def p95(samples: list[float]) -> float:
    return sorted(samples)[round(0.95 * (len(samples) - 1))]


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def rss_mb(container: Any) -> float:
    figures = container.stats(stream=False)["memory_stats"]["stats"]
    return float(figures.get("total_rss", figures.get("anon"))) / 2**20


def peak_mb(pid: int) -> float:
    """A process's highest RSS."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def restart_peak(pid: int) -> float:
    """Lowers a process's peak to its present RSS, and gives that."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_mb(pid)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
