import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
BASICS = ROOT / "tests" / "courses" / "basics"
ACCEPTANCE = SHARED / "courses" / "acceptance"
LABRUN = str(Path(sys.executable).parent / "labrun")

FIRST = "basics/01-first"
SECOND = "basics/02-second"
GERMAN = "acceptance/regression/01-ausgleichsgerade"
CHINESE = "acceptance/regression/02-线性回归"

needs_shared = pytest.mark.skipif(
    not SHARED.exists() and not os.environ.get("REQUIRE_SHARED"),
    reason="the acceptance course is not here",
)


def expected(lesson):
    results = json.loads((SHARED / "courses" / "acceptance.expected.json").read_text())
    return results[lesson.removeprefix("acceptance/")]


# Below the range that the system hands out, so nothing takes one before it is used.
_PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    while True:
        port = next(_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def environment(**settings):
    """This machine's, without its labrun settings other than how builds reach the network."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("LABRUN_") or name == "LABRUN_BUILD_NETWORK"
    }
    return inherited | {f"LABRUN_{name.upper()}": str(value) for name, value in settings.items()}


def eventually(condition, seconds=60):
    """The first true value of `condition`. The time only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


def fresh_clone(folder):
    """A repository of the working tree's files, without anything that git ignores."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@labrun.invalid"]
    subprocess.run([*git, "init", "--quiet", folder], check=True)
    from_here = [*git, f"--git-dir={folder}/.git", f"--work-tree={ROOT}"]
    subprocess.run([*from_here, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*from_here, "commit", "--quiet", "--message=Snapshot"], check=True)
    subprocess.run([*git, "checkout", "--quiet", "."], cwd=folder, check=True)
    return folder
