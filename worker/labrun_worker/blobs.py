"""Course files in the worker's memory: one copy of each, however many labs are receiving it."""

import asyncio
import weakref

from labrun_orchestrator.courses.catalogue import Catalogue

from labrun_worker.patience import patiently


class Blobs:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._held: weakref.WeakValueDictionary[str, asyncio.Task[bytes]]
        self._held = weakref.WeakValueDictionary()

    def load(self, sha256: str) -> asyncio.Task[bytes]:
        """Shared for as long as somebody holds on to the task."""
        if (task := self._held.get(sha256)) is None:
            task = self._held[sha256] = asyncio.create_task(patiently(self._catalogue.blob, sha256))
        return task
