from fastapi import APIRouter
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.errors import N_, Unavailable
from labrun_orchestrator.labs.hosts import Hosts
from pydantic import BaseModel

from labrun_web.injection import Inject

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    """The answer of a healthy installation."""

    status: str = "ok"


@router.get("/health")
def health(bus: Inject[Bus], hosts: Inject[Hosts]) -> Health:
    """200 once a run could be served: database, Redis, a worker, the lab image."""
    if not bus.is_up():
        raise Unavailable("no_redis", N_("Redis is not answering."))
    if not hosts.serving():
        raise Unavailable("no_worker", N_("No worker is ready."))
    return Health()
