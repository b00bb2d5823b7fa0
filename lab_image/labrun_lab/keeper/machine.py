"""The engine's machine, which under Docker Desktop is not the worker's."""

import mmap
import re
import shutil
from pathlib import Path

from labrun_lab.channels import Channel, Json
from labrun_lab.keeper.homes import HOMES


async def measure(_: Channel, request: Json) -> Json:
    (available_kb,) = _numbers("/proc/meminfo", "MemAvailable")
    # Each CPU keeps pages that were freed lately, since Linux 6.7 hundreds of MB of them.
    # MemAvailable leaves those out, so a lab could come or go without moving it.
    pages_with_cpus = sum(_numbers("/proc/zoneinfo", "count"))
    disk = shutil.disk_usage(HOMES)
    return {
        "memory_free": available_kb * 1024 + pages_with_cpus * mmap.PAGESIZE,
        "disk_total": disk.total,
        "disk_free": disk.free,
    }


async def kernel_limits(_: Channel, request: Json) -> Json:
    return {"inotify_instances": int(Path("/proc/sys/fs/inotify/max_user_instances").read_text())}


def _numbers(file: str, name: str) -> list[int]:
    return list(map(int, re.findall(rf"^ *{name}: +(\d+)", Path(file).read_text(), re.MULTILINE)))
