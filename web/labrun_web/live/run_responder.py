"""A run as the API's response, now or once it has ended."""

from collections.abc import AsyncIterator, Callable

from attrs import frozen
from fastapi import Request
from labrun_lab.waiting import race
from labrun_orchestrator.runs.runs import Runs, has_events
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.tables import Account, Run
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from labrun_web.language import language_of
from labrun_web.live.output_budget import OutputBudget
from labrun_web.live.run_stream import RunStreams
from labrun_web.live.wakeups import Wakeups
from labrun_web.views import Viewer, run_view

MAX_WAIT = 600
_JSON = "application/json"
_PIECE = 64 * 1024


@frozen
class RunResponder:
    """The answer to a call about one run, which may wait for the run's end."""

    _runs: Runs
    _streams: RunStreams
    _wakeups: Wakeups
    _budget: OutputBudget
    _settings: Settings

    async def respond(
        self,
        request: Request,
        account: Account,
        first: Callable[[], Run],
        wait: float,
        status: int = 200,
    ) -> Response:
        """Gives the run from `first` once it has ended or the wait is over, or the caller left."""
        response, viewer = (
            Response(status_code=499),
            Viewer(self._settings, account, language_of(request)),
        )

        async def answer() -> None:
            nonlocal response
            ended = await self._streams.wait_for_end(run, listener, min(wait, MAX_WAIT))
            response = await self._view(ended, viewer, status)

        async def until_left() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        with self._wakeups.listen(account.id) as listener:
            run = await run_in_threadpool(first)
            await race(answer(), until_left())
        return response

    async def _view(self, run: Run, viewer: Viewer, status: int) -> Response:
        if has_events(run):
            return Response(to_json(run_view(run, viewer)), status, media_type=_JSON)
        body = await self._budget.spend(
            run.account_id,
            (run.id, run.status, run.size, viewer.language),
            lambda: to_json(run_view(self._runs.get(run.account_id, run.id), viewer)),
        )

        async def pieces() -> AsyncIterator[bytes]:
            """Cuts the body up. Sent whole, it would be copied for each caller who reads slowly."""
            for start in range(0, len(body), _PIECE):
                yield body[start : start + _PIECE]

        return StreamingResponse(pieces(), status, {"Content-Length": str(len(body))}, _JSON)
