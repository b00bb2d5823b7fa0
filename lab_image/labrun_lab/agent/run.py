"""One run inside the lab: its output so far, and the learner's wishes to stop or answer it."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from labrun_lab.agent.place import Place
from labrun_lab.channels import Json
from labrun_lab.eventlog import MAX_TEXT, Event, EventLog

_COALESCE_SECONDS = 0.025
_OVERWRITTEN_FRAME = re.compile(r"\r[^\r\n]*(?=\r[^\r\n])")


class Run:
    def __init__(self, request: Json) -> None:
        self.kind: str = request["kind"]
        self.source: str = request["source"]
        self.check: str | None = request["check"]
        self.place = Place(**request["place"])
        self.log = EventLog()
        self.result: dict[str, Any] = {}
        self.stop_wanted = asyncio.Event()
        self.answer: Callable[[str], None] = lambda text: None
        self.last_words = ""
        self.folder: str | None = None
        """Where its shell or kernel was when it ended."""
        self._stream = "stdout"
        self._pending: list[str] = []
        self._pending_size = 0
        self._timer: asyncio.TimerHandle | None = None

    def print(self, text: str, stream: str = "stdout") -> None:
        """The first text goes out at once. What follows closely is gathered into one event."""
        if stream != self._stream:
            self._flush()
            self._stream = stream
        self.last_words = (self.last_words + text[-2000:])[-2000:]
        self._pending.append(text)
        self._pending_size += len(text)
        if self._timer is None:
            self._flush_and_gather()
        elif self._pending_size > MAX_TEXT:
            self._flush()

    def emit(self, event: Event) -> None:
        self._flush()
        self.log.add(event)

    def finish(self) -> None:
        self._flush()
        self.log.end()

    def _flush_and_gather(self) -> None:
        self._timer = None
        if self._pending:
            self._flush()
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_COALESCE_SECONDS, self._flush_and_gather)

    def _flush(self) -> None:
        text = _OVERWRITTEN_FRAME.sub("", "".join(self._pending))
        self._pending, self._pending_size = [], 0
        if text and not self.log.ended:
            self.log.add({"type": "stream", "name": self._stream, "text": text})
