"""The keeper's operations on homes."""

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from labrun_lab.keeper import loop
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.errors import Code, Declined
from labrun_lab.protocol.keeper_messages import (
    AttachHome,
    DeleteHome,
    ExportHome,
    FlushHome,
    HomeIds,
    HomeMount,
    ImportHome,
    ListHomes,
)
from labrun_lab.protocol.messages import Done
from labrun_lab.protocol.server import log

HOMES = Path("/homes")
LINKS = HOMES / ".links"
SCRATCH = HOMES / ".scratch"  # Emptied when the keeper starts. Throwaway homes are here too.
_LEARNER = 1000
_CHUNK = 256 * 1024
_QUICK_FLUSH = 3
_LONGEST_FLUSH = 150
"""Seconds. A home of the default size fills in less."""


def _find(home: str) -> Path | None:
    return next((path for path in (HOMES / f"{home}.img", HOMES / home) if path.exists()), None)


async def _call(*command: object, worst: int = 0, error: str = "fault") -> None:
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    if not 0 <= (process.returncode or 0) <= worst:
        log(f"{command[0]}: {output.decode(errors='replace')}")
        raise Declined(error)


@contextlib.asynccontextmanager
async def _scratch() -> AsyncIterator[Path]:
    """A folder on the homes' file system, so that what is finished there moves in whole."""
    (folder := SCRATCH / os.urandom(8).hex()).mkdir()
    try:
        yield folder
    finally:
        await _call("rm", "-rf", folder)


async def _make(home: str, size: int | None) -> Path:
    if size is None:
        (folder := HOMES / home).mkdir(mode=0o755)
        os.chown(folder, _LEARNER, _LEARNER)
        return folder
    with (image := SCRATCH / os.urandom(8).hex()).open("wb") as file:
        file.truncate(size)
    await _call(
        *("mkfs.ext4", "-q", "-b", loop.BLOCK_SIZE, "-i", 16384, "-m0", "-O", "^resize_inode"),
        *("-J", "size=16" if size >= 2**27 else "size=4"),
        *("-E", f"assume_storage_prezeroed=1,root_owner={_LEARNER}:{_LEARNER}", image),
    )
    await _call("debugfs", "-w", "-R", "rmdir lost+found", image)
    return image.rename(HOMES / f"{home}.img")


async def _lock(image: int, seconds: int) -> None:
    # A backup may have it, and the device of a lab that has just stopped takes a moment to let go.
    for _ in range(seconds * 50):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(image, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        await asyncio.sleep(0.02)
    raise Declined(Code.HOME_IN_USE)


async def attach(channel: Channel, request: AttachHome) -> Done:
    """Makes a home mountable, at a path that exists only until the worker speaks again.

    Loop numbers are reused, so a container that named a device directly could, started again,
    mount somebody else's home.
    """
    home, size = request.home, request.size
    path = _find(home)
    if path is None and not request.create:
        raise Declined(Code.HOME_MISSING)
    fresh = path is None
    path = path or await _make(home, size)
    if path.is_dir():
        await channel.send_json(HomeMount(path=str(path.relative_to(HOMES)), type="folder"))
        await channel.receive()
        return Done()
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, image := os.open(path, os.O_RDWR))
        await _lock(image, 90)
        if not fresh:
            await _repair_and_grow(path, size)
        try:
            device, handle = loop.attach(image)
        except OSError as error:
            log(f"no loop device: {error}")
            raise Declined("no_loop_device") from error
        undo.callback(os.close, handle)
        (link := LINKS / os.urandom(12).hex()).symlink_to(device)
        undo.callback(link.unlink)
        await channel.send_json(HomeMount(path=str(link.relative_to(HOMES)), type="ext4"))
        await channel.receive()
    return Done()


async def _repair_and_grow(image: Path, size: int | None) -> None:
    growing = size is not None and size > image.stat().st_size
    await _call("e2fsck", "-fp" if growing else "-p", image, worst=3, error=Code.HOME_DAMAGED)
    if growing and size:
        await _call("resize2fs", image, f"{size // 1024}K", error=Code.HOME_DAMAGED)
        await _call("debugfs", "-w", "-R", "rmdir lost+found", image)  # If it is empty.


async def delete(_: Channel, request: DeleteHome) -> Done:
    if path := _find(request.home):
        await _call("rm", "-rf", path)
    return Done()


async def list_homes(_: Channel, request: ListHomes) -> HomeIds:
    return HomeIds(
        homes=[name.removesuffix(".img") for name in os.listdir(HOMES) if name[0] != "."]
    )


async def flush(_: Channel, request: FlushHome) -> Done:
    deadline = time.monotonic() + _LONGEST_FLUSH
    while (path := _find(request.home)) and (began := time.monotonic()) < deadline:
        await asyncio.to_thread(loop.flush, path)
        if time.monotonic() - began < _QUICK_FLUSH:
            break
    return Done()


async def export_home(channel: Channel, request: ExportHome) -> None:
    if (path := _find(request.home)) is None:
        raise Declined(Code.HOME_MISSING)
    async with _scratch() as scratch:
        copy = scratch / ("home" + path.suffix)
        with contextlib.ExitStack() as undo:
            if request.paused:  # Not `sync`, which would wait for other labs' limited writes too.
                await asyncio.to_thread(loop.flush, path)
            else:  # Keeps a lab from starting on it until the copy is made.
                undo.callback(os.close, image := os.open(path, os.O_RDONLY))
                await _lock(image, 3)
            await _call("cp", "-a", "--sparse=always", "--reflink=auto", path, copy)
        await channel.send_json(Done())
        tar = await asyncio.create_subprocess_exec(
            *("tar", "-c", "--sparse", "--numeric-owner", "-I", "gzip -1"),
            *("-C", scratch, copy.name),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        assert tar.stdout
        try:
            while chunk := await tar.stdout.read(_CHUNK):
                await channel.send(chunk)
            if await tar.wait():
                raise Declined("fault")
        finally:
            if tar.returncode is None:
                tar.kill()


async def import_home(channel: Channel, request: ImportHome) -> Done:
    if _find(request.home):
        raise Declined("home_exists")
    async with _scratch() as scratch:
        with (packed := scratch / "packed").open("wb") as file:
            while chunk := await channel.receive():
                file.write(chunk)
        await _call("tar", "-xz", "--numeric-owner", "-C", scratch, "-f", packed)
        (home,) = scratch.glob("home*")
        home.rename(HOMES / (request.home + home.suffix))
    await _call("sync", "-f", HOMES)
    return Done()
