"""What the agent asks of a kernel between cells. Each call answers in JSON."""

from __future__ import annotations

import contextlib
import json
import os
import site
import sys

from ipykernel.zmqshell import ZMQInteractiveShell

from labrun_lab.kernel import checks
from labrun_lab.kernel.preloading import Preloader

_preloader: Preloader | None = None


def enter_lesson(folder: str, variables: dict[str, str]) -> str:
    """Gives a warm kernel its lesson."""
    os.chdir(folder)
    os.environ.update(variables, PWD=folder, LABRUN_WORKDIR=folder)
    _use_own_packages()
    return json.dumps(None)


def preload(statement: str) -> str:
    """Runs an import, and binds none of its names."""
    global _preloader
    shell = ZMQInteractiveShell.instance()
    if _preloader is None:
        _preloader = Preloader()
        shell.events.trigger("pre_run_cell", None)  # So that what C code prints is seen too.
    namespace = {"__name__": "__main__", "get_ipython": shell.get_ipython}
    return json.dumps(_preloader.load(statement, namespace))


def preload_is_current() -> str:
    return json.dumps(_preloader is None or _preloader.is_current())


def check(source: str, seconds: float) -> str:
    return json.dumps(checks.judge(source, ZMQInteractiveShell.instance().user_ns, seconds))


def _use_own_packages() -> None:
    """Lets a cell import what `pip install` puts into the home, whose folder may be new."""
    own = site.getusersitepackages()
    if own not in sys.path:
        with contextlib.suppress(OSError):
            os.makedirs(own, exist_ok=True)
        installed = (n for n, path in enumerate(sys.path) if path.endswith("-packages"))
        sys.path.insert(next(installed, len(sys.path)), own)
