"""ipykernel, set up for a lesson page."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from typing import Any

# A page has no debugger, and loading one costs every kernel time and memory.
sys.modules["debugpy"] = None  # type: ignore[assignment]

import zmq  # noqa: E402
from ipykernel import zmqshell  # noqa: E402
from ipykernel.kernelapp import IPKernelApp  # noqa: E402
from ipykernel.zmqshell import ZMQInteractiveShell  # noqa: E402
from IPython.lib.display import YouTubeVideo  # noqa: E402

from labrun_lab.kernel import commands, streams  # noqa: E402

_FILE_BACKENDS = ("agg", "pdf", "ps", "svg")
_OPTIONS = (
    "--HistoryManager.hist_file=:memory:",
    "--IPKernelApp.capture_fd_output=False",
    "--log-level=CRITICAL",  # Its log would appear under a cell.
)

_init_iopub: Any = IPKernelApp.init_iopub
_enable_matplotlib: Any = ZMQInteractiveShell.enable_matplotlib


def init_iopub(app: IPKernelApp, context: zmq.Context[Any]) -> None:
    """Has output wait for a reader that is behind. By default, ZeroMQ would drop it."""
    context.sockopts = {zmq.XPUB_NODROP: 1, zmq.SNDHWM: 100}
    _init_iopub(app, context)
    context.sockopts = {}


def enable_matplotlib(shell: ZMQInteractiveShell, gui: str | None = None) -> Any:
    """`%matplotlib notebook` and `qt` have nowhere to draw but inline."""
    is_widget = gui in ("widget", "ipympl") and importlib.util.find_spec("ipympl")
    return _enable_matplotlib(shell, gui if is_widget or gui in _FILE_BACKENDS else "inline")


IPKernelApp.init_iopub = init_iopub  # type: ignore[method-assign]
ZMQInteractiveShell.enable_matplotlib = enable_matplotlib  # type: ignore[method-assign,assignment]
# IPython would keep a copy of all that is printed, until the lab runs out of memory.
ZMQInteractiveShell._tee = lambda shell, channel: contextlib.nullcontext()  # type: ignore[method-assign,assignment,return-value]
vars(zmqshell)["system"] = commands.system
# It would fetch a picture that no page shows, and be refused.
del YouTubeVideo._repr_jpeg_
# Before version 6, Plotly would send its whole library along.
os.environ.setdefault("PLOTLY_RENDERER", "plotly_mimetype")
del sys.path[0]  # IPython adds the current folder itself, behind the standard library.

app: Any = IPKernelApp.instance()
app.initialize([*sys.argv[1:], *_OPTIONS])
app.kernel._execute_sleep = 0  # It lets output overtake the reply. The agent waits for both.
outputs: Any = [sys.stdout, sys.stderr]
app.shell.events.register("pre_run_cell", streams.Streams(outputs).begin_cell)
streams.keep_threads_with_their_cells(app.shell)
app.start()
