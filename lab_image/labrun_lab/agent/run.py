"""One run inside the lab: its output so far, and the learner's wishes to stop or answer it."""

import asyncio
import re
from collections.abc import Callable

from labrun_lab.protocol.encoding import Json
from labrun_lab.protocol.eventlog import MAX_TEXT, Event, EventLog
from labrun_lab.protocol.messages import CheckResult, Execute, RunResult

_COALESCE_SECONDS = 0.025
_OVERWRITTEN_FRAME = re.compile(r"\r(?:(?!\x1b\[\d*A)[^\r\n])*+(?=\r[^\r\n])")


class Run:
    """A command or a cell. A cell's threads and children may add output after its end."""

    def __init__(self, request: Execute, on_late_output: Callable[["Run"], None]) -> None:
        self.id = request.id
        self.block = request.block
        self.kind = request.kind
        self.source = request.source
        self.check = request.check
        self.seconds = request.seconds
        self.check_seconds = request.check_seconds
        self.context = request.context
        self.log = EventLog()
        self.late = EventLog()
        """What has come since the end, and has not gone to the worker."""
        self.result = RunResult(status="failed")
        self.stop_wanted = asyncio.Event()
        self.answer: Callable[[str], None] = lambda text: None
        self.output_tail = ""
        self.refused_urls: dict[str, str] = {}
        """With each refusal's code."""
        self.folder: str | None = None
        """Where its shell or kernel was when it ended."""
        self._on_late_output = on_late_output
        self._stream = "stdout"
        self._pending: list[str] = []
        self._pending_size = 0
        self._timer: asyncio.TimerHandle | None = None

    def print(self, text: str, stream: str = "stdout") -> None:
        """Adds printed text. The first goes out at once, and what follows closely is gathered."""
        if stream != self._stream:
            self._flush()
            self._stream = stream
        self.output_tail = (self.output_tail + text[-2000:])[-2000:]
        self._pending.append(text)
        self._pending_size += len(text)
        if self._timer is None:
            self._flush_and_gather()
        elif self._pending_size > MAX_TEXT:
            self._flush()

    def emit(self, event: Event) -> None:
        self._flush()
        self._add(event)

    def record_check(self, verdict: Json | None) -> None:
        self.result.check = CheckResult(**verdict) if verdict else None

    def finish(self) -> None:
        self._flush()
        self.log.end()
        self.late.last = self.log.last

    def take_late_events(self) -> list[Event]:
        taken, self.late = self.late, EventLog()
        self.late.last = taken.last
        return taken.since(0)

    def _add(self, event: Event) -> None:
        if self.log.ended:
            self.late.add(event)
            self._on_late_output(self)
        else:
            self.log.add(event)

    def _flush_and_gather(self) -> None:
        self._timer = None
        if self._pending:
            self._flush()
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_COALESCE_SECONDS, self._flush_and_gather)

    def _flush(self) -> None:
        text = _OVERWRITTEN_FRAME.sub("", "".join(self._pending))
        self._pending, self._pending_size = [], 0
        if text:
            self._add({"type": "stream", "name": self._stream, "text": text})
