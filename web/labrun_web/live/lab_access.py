"""Reaching the lab of whoever sends a request."""

import time

from attrs import frozen
from labrun_lab.protocol.errors import Code, Declined
from labrun_lab.protocol.messages import LessonRequest
from labrun_orchestrator.courses.catalogue import Catalogue, StoredCourse
from labrun_orchestrator.labs.client import Client
from labrun_orchestrator.labs.gateway import Gateway
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.states import AT_REST, LabState
from labrun_orchestrator.storage.tables import Account
from starlette.concurrency import run_in_threadpool

from labrun_web.live.wakeups import POLL_SECONDS, Wakeups

_START_SECONDS = 60


@frozen
class LabAccess:
    """The maker of clients for a learner's own lab."""

    _labs: Labs
    _catalogue: Catalogue
    _gateway: Gateway
    _wakeups: Wakeups

    async def client(
        self, account: Account, course: StoredCourse | None = None, *, start: bool = True
    ) -> Client:
        """Waits for the lab, which then gets the course's files. Starting counts as using it."""
        deadline = time.monotonic() + _START_SECONDS
        with self._wakeups.listen(account.id) as listener:
            if start:
                await run_in_threadpool(self._labs.start, account.id)
            while True:
                lab = await run_in_threadpool(self._labs.status, account.id)
                if lab.state == LabState.RUNNING:
                    return self._gateway.to_lab(lab, course.version.id if course else None)
                if lab.state in AT_REST or time.monotonic() > deadline:
                    raise Declined(lab.reason or Code.LAB_NOT_RUNNING)
                await listener.wait(POLL_SECONDS)

    async def call_if_running[T](
        self,
        account: Account,
        lesson_id: str,
        language: str,
        request: LessonRequest[T],
        block: str | None = None,
    ) -> T | None:
        """Makes a request that is not worth starting the lab for."""
        lesson = await run_in_threadpool(self._catalogue.lesson, lesson_id, account)
        lab = await run_in_threadpool(self._labs.status, account.id)
        if lab.state != LabState.RUNNING:
            return None
        request.context = lesson.context(language, block)
        return await self._gateway.to_lab(lab, lesson.course.version.id).call(request)
