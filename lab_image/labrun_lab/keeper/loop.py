"""Loop devices that go away by themselves."""

import contextlib
import errno
import fcntl
import os
import stat
import struct
from pathlib import Path

_GET_FREE = 0x4C82
_CONFIGURE = 0x4C0A
_FLUSH = 0x1261
_AUTOCLEAR, _DIRECT_IO = 4, 16
_MAJOR = 7
BLOCK_SIZE = 4096


def attach(image: int) -> tuple[str, int]:
    """Puts an open file behind a loop device, and gives the device's path and a handle on it.

    The device is freed once that handle is closed and nothing has it mounted. Until then it
    keeps the file open, and so keeps any `flock` on it.
    """
    configuration = struct.pack("=II52xI240x", image, BLOCK_SIZE, _AUTOCLEAR | _DIRECT_IO)
    with open("/dev/loop-control", "rb") as control:
        while True:
            number = fcntl.ioctl(control, _GET_FREE)
            device = _node(number)
            writable = os.open(device, os.O_RDWR)
            try:
                fcntl.ioctl(writable, _CONFIGURE, configuration)
                # Some kernels mount no device that is open for writing.
                return str(device), os.open(device, os.O_RDONLY)
            except OSError as error:
                if error.errno != errno.EBUSY:  # Somebody else took this number first.
                    raise
            finally:
                os.close(writable)


def flush(image: Path) -> None:
    """Has the file system that is mounted from this file write out all that it holds back."""
    for backing_file in Path("/sys/block").glob("loop*/loop/backing_file"):
        name = ""
        with contextlib.suppress(OSError):  # Other devices go away meanwhile.
            name = Path(backing_file.read_text(errors="replace").strip()).name
        if name == image.name:
            with _node(int(backing_file.parts[3].removeprefix("loop"))).open("rb") as device:
                fcntl.ioctl(device, _FLUSH)


def _node(number: int) -> Path:
    device = Path(f"/dev/loop{number}")
    with contextlib.suppress(FileExistsError):  # A container's /dev lacks the host's new nodes.
        os.mknod(device, stat.S_IFBLK | 0o600, os.makedev(_MAJOR, number))
    return device
