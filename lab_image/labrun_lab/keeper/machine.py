"""The engine's machine, which under Docker Desktop is not the worker's."""

import mmap
import os
import re
import shutil
from pathlib import Path

from labrun_lab.keeper.homes import HOMES
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.keeper_messages import (
    Environments,
    ListEnvironments,
    Machine,
    MeasureMachine,
)


async def measure(_: Channel, request: MeasureMachine) -> Machine:
    (available_kb,) = _numbers("/proc/meminfo", "MemAvailable")
    # Each CPU keeps pages that were freed lately, since Linux 6.7 hundreds of MB of them.
    # MemAvailable leaves those out, so a lab could come or go without moving it.
    pages_with_cpus = sum(_numbers("/proc/zoneinfo", "count"))
    disk = shutil.disk_usage(HOMES)
    return Machine(
        cores=len(os.sched_getaffinity(0)),
        memory_free=available_kb * 1024 + pages_with_cpus * mmap.PAGESIZE,
        disk_total=disk.total,
        disk_free=disk.free,
        inotify_instances=int(Path("/proc/sys/fs/inotify/max_user_instances").read_text()),
    )


async def list_environments(_: Channel, request: ListEnvironments) -> Environments:
    folders = Path("/packages").iterdir()
    return Environments(names=[it.name for it in folders if os.path.lexists(it / "built")])


def _numbers(file: str, name: str) -> list[int]:
    return list(map(int, re.findall(rf"^ *{name}: +(\d+)", Path(file).read_text(), re.MULTILINE)))
