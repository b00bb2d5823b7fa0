"""The learner's files. All of this happens inside the lab, so no symlink leads to the host."""

import asyncio
import contextlib
import errno
import os
import shutil
import stat
import time
import unicodedata
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labrun_lab.agent.paths import HOME, PACKAGES, RECORDS
from labrun_lab.agent.processes import start_piped
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.errors import Code, Declined
from labrun_lab.protocol.messages import (
    Changes,
    DeleteFile,
    Done,
    Folder,
    FolderEntry,
    ListChanges,
    ListFolder,
    MakeFolder,
    MoveFile,
    ReadFile,
    ReadPackageFile,
    WriteFile,
    ZipHome,
)

MAX_LISTED = 2000
_CHUNK = 128 * 1024
_INCOMING = RECORDS / "incoming"
_CACHES = (".labrun", ".cache", ".config", "__pycache__")
_SITE_DEPTH = len((HOME / ".local/lib/python3/site-packages").parts)
_THREAD = ThreadPoolExecutor(1)
_CODES = {
    errno.ENOENT: Code.NOT_FOUND,
    errno.ENOSPC: "disk_full",
    errno.EACCES: "file_forbidden",
    errno.EEXIST: "file_exists",
}
_PACKAGE_FOLDERS = ("share/jupyter", "lib/python3*/*-packages")


@contextlib.contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Declined(_CODES.get(error.errno or 0, "file_unusable")) from error


async def list_folder(_: Channel, request: ListFolder) -> Folder:
    with _declining(), os.scandir(HOME / request.path) as found:
        wanted = (each for each in found if request.hidden or each.name[0] != ".")
        shown = sorted((it for it in wanted if it.path != str(RECORDS)), key=lambda it: it.name)
        entries = [
            FolderEntry(
                name=os.fsencode(each.name).decode(errors="replace"),
                folder=each.is_dir(),
                size=each.stat(follow_symlinks=each.is_file()).st_size,
            )
            for each in shown[:MAX_LISTED]
        ]
    return Folder(entries=entries, more=len(shown) > MAX_LISTED, free=shutil.disk_usage(HOME).free)


async def list_changes(_: Channel, request: ListChanges) -> Changes:
    def changed(since: float) -> list[str]:
        paths = []
        for folder, folders, names in os.walk(HOME):
            folders[:] = [name for name in folders if name not in _CACHES]
            paths += [Path(folder, name) for name in folders + names]
        fresh = [path for path in paths if os.path.exists(path) and path.lstat().st_ctime > since]
        # Each kernel makes the folders for `pip install`.
        fresh = [it for it in fresh if not (".local" in it.parts and len(it.parts) <= _SITE_DEPTH)]
        fresh.sort(key=lambda path: len(path.parts))
        return [os.fsencode(path.name).decode(errors="replace") for path in fresh[:MAX_LISTED]]

    since = request.since
    return Changes(names=await off_loop(lambda: changed(since)) if since else [], now=time.time())


async def read(channel: Channel, request: ReadFile) -> None:
    await _send_file(channel, _path(request.path), request.limit)


async def read_package_file(channel: Channel, request: ReadPackageFile) -> None:
    """Looks in the order in which Python does."""
    course = [PACKAGES / request.context.packages] if request.context.packages else []
    for prefix in (HOME / ".local", *course, Path("/usr/local")):
        for folder in (each for pattern in _PACKAGE_FOLDERS for each in prefix.glob(pattern)):
            if os.path.isfile(folder / request.path):
                return await _send_file(channel, folder / request.path, None)
    raise Declined(Code.NOT_FOUND)


async def _send_file(channel: Channel, path: Path, limit: int | None) -> None:
    with _declining():
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a FIFO would block the agent.
            raise Declined("file_unusable")
        with path.open("rb") as file:
            await channel.send_json(Done())
            while chunk := file.read(min(_CHUNK, (limit or 2**62) - file.tell())):
                await channel.send(chunk)


async def write(channel: Channel, request: WriteFile) -> Done:
    path = _path(request.path)
    with _declining():
        if not request.overwrite and os.path.lexists(path):
            raise Declined("file_exists")
        if request.size > shutil.disk_usage(HOME).free:
            raise Declined("disk_full")
        mode = None
        if request.edit and (path := Path(os.path.realpath(path))).exists():
            if not os.access(path, os.W_OK):
                raise Declined("file_forbidden")
            mode = path.stat().st_mode
        await channel.send_json(Done())
        await receive_file(channel, path, executable=request.executable)
        if mode is not None:
            path.chmod(mode)
        await off_loop(lambda: _flush(path))  # A person is about to be told that it is saved.
    return Done()


def _flush(file: Path) -> None:
    for path in (file, file.parent):
        with contextlib.suppress(PermissionError, FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


async def move(_: Channel, request: MoveFile) -> Done:
    with _declining():
        if os.path.lexists(to := _path(request.to)):
            raise Declined("file_exists")
        _path(request.path).rename(to)
    return Done()


async def make_folder(_: Channel, request: MakeFolder) -> Done:
    with _declining():
        _path(request.path).mkdir(parents=True)
    return Done()


async def delete(_: Channel, request: DeleteFile) -> Done:
    path = _path(request.path)
    with _declining():
        if path.is_dir() and not path.is_symlink():
            await off_loop(lambda: shutil.rmtree(path))
        else:
            path.unlink()
    return Done()


async def archive(channel: Channel, request: ZipHome) -> None:
    extras = Path(f"/tmp/.extras-{os.urandom(8).hex()}")
    with _declining():
        try:
            await receive_file(channel, extras)
            command = ["python3", "-I", "-m", "labrun_lab.agent.archive", str(extras)]
            process, output = await start_piped(command, HOME)
            try:
                await channel.send_json(Done())
                while chunk := await output.read(_CHUNK):
                    await channel.send(chunk)
                if await process.wait():
                    raise Declined("file_unusable")
            finally:
                process.kill_session()
        finally:
            extras.unlink(missing_ok=True)


async def receive_file(channel: Channel, path: Path, *, executable: bool = False) -> None:
    """Takes messages up to an empty one. The file appears whole or not at all."""
    chunk = await channel.receive()
    partial = _INCOMING / os.urandom(8).hex()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.parent.stat().st_dev == HOME.stat().st_dev:
            _INCOMING.mkdir(parents=True, exist_ok=True)
        else:  # In /tmp, which ends with the lab.
            partial = path.with_name(f".{partial.name}")
        with partial.open("xb") as file:
            while chunk:
                file.write(chunk)
                chunk = await channel.receive()
        partial.chmod(0o755 if executable else 0o644)
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
        while chunk and not channel.closed:
            chunk = await channel.receive()


async def off_loop[T](work: Callable[[], T]) -> T:
    """Does work on many files in a thread, so that runs and terminals go on."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work)


async def remove_unfinished() -> None:
    """Removes what was on its way in when the lab last stopped.

    This also starts the thread, which a lab at its limit of processes could no longer do.
    """
    await off_loop(lambda: shutil.rmtree(_INCOMING, ignore_errors=True))
    with contextlib.suppress(OSError):
        RECORDS.mkdir(exist_ok=True)  # The shells' history goes there.


def _path(name: str) -> Path:
    """Finds a name in the home. A new one is composed, since a Mac sends “Ü” as two characters."""
    path = HOME / name
    return (
        path if os.path.lexists(path) else path.with_name(unicodedata.normalize("NFC", path.name))
    )
