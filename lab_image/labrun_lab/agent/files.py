"""The learner's files. All of this happens inside the lab, so no symlink leads to the host."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from labrun_lab.agent.place import HOME
from labrun_lab.agent.processes import start_piped
from labrun_lab.channels import Channel, Declined, Json

MAX_LISTED = 2000
_CHUNK = 128 * 1024
_RECORDS = HOME / ".labrun"
_CODES = {errno.ENOENT: "not_found", errno.ENOSPC: "disk_full", errno.EACCES: "file_forbidden"}


@contextlib.contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Declined(_CODES.get(error.errno or 0, "file_unusable")) from error


async def list_folder(_: Channel, request: Json) -> Json:
    with _declining(), os.scandir(HOME / request["path"]) as found:
        shown = sorted((each for each in found if each.name[0] != "."), key=lambda e: e.name)
        entries = [
            {
                "name": os.fsencode(each.name).decode(errors="replace"),
                "folder": each.is_dir(),
                "size": each.stat(follow_symlinks=False).st_size,
            }
            for each in shown[:MAX_LISTED]
        ]
    return {"entries": entries, "more": len(shown) > MAX_LISTED}


async def read(channel: Channel, request: Json) -> None:
    path = HOME / request["path"]
    with _declining():
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a FIFO would block the agent.
            raise Declined("file_unusable")
        with path.open("rb") as file:
            await channel.send_json({})
            while chunk := file.read(min(_CHUNK, (request["limit"] or 2**62) - file.tell())):
                await channel.send(chunk)


async def write(channel: Channel, request: Json) -> Json:
    path = HOME / request["path"]
    with _declining():
        if not request["overwrite"] and os.path.lexists(path):
            raise Declined("file_exists")
        await channel.send_json({})
        await _receive_file(channel, path, executable=request.get("executable", False))
    return {}


async def delete(_: Channel, request: Json) -> Json:
    path = HOME / request["path"]
    with _declining():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    return {}


async def archive(channel: Channel, request: Json) -> None:
    """The home as a zip file, with the `extras` (text by name) that the platform adds."""
    extras = Path(f"/tmp/.extras-{os.urandom(8).hex()}")
    with _declining():
        try:
            await _receive_file(channel, extras)
            command = ["python3", "-I", "-m", "labrun_lab.agent.archive", str(extras)]
            process, output = await start_piped(command, HOME)
            try:
                await channel.send_json({})
                while chunk := await output.read(_CHUNK):
                    await channel.send(chunk)
                if await process.wait():
                    raise Declined("file_unusable")
            finally:
                process.kill_session()
        finally:
            extras.unlink(missing_ok=True)


async def deliver(channel: Channel, request: Json) -> Json:
    """Brings `files` (SHA-256 by path) into the home, and never over a learner's work.

    A record in the home says what was delivered before. A file that still matches it is ours to
    replace. One that differs is the learner's, and one that is gone stays so, unless `again`.
    """
    record_file = _RECORDS / f"{request['record']}.json"
    record = _read_record(record_file)
    before, kept, full = dict(record), False, False
    for name, digest in request["files"].items():
        path, delivered = HOME / name, record.get(name)
        if delivered == digest and not request.get("again"):
            continue
        current = _digest(path)
        if current not in (None, digest, delivered):
            kept = True
            continue
        if current != digest:
            if request["sizes"][name] > shutil.disk_usage(HOME).free:
                full = True
                continue
            await channel.send_json({"want": name})
            try:
                await _receive_file(channel, path, executable=name in request["executables"])
            except OSError as error:
                full |= error.errno == errno.ENOSPC
                continue
        record[name] = digest
    if record != before:
        with contextlib.suppress(OSError):
            _RECORDS.mkdir(exist_ok=True)
            (fresh := record_file.with_suffix(".new")).write_text(json.dumps(record))
            fresh.replace(record_file)
    return {"kept": kept, "full": full}


def _read_record(file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (OSError, ValueError, TypeError):
        return {}


def _digest(path: Path) -> str | None:
    """None where there is nothing, and a digest that matches none for what is no plain file."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def _receive_file(channel: Channel, path: Path, *, executable: bool = False) -> None:
    """Takes messages up to an empty one. The file appears whole or not at all."""
    partial = path.with_name(f".labrun-{os.urandom(4).hex()}")
    chunk = await channel.receive()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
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
