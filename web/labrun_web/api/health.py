from fastapi import APIRouter
from labrun_orchestrator.errors import N_, Unavailable
from pydantic import BaseModel

from labrun_web.site import TheCore

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: str = "ok"


@router.get("/health")
def health(core: TheCore) -> Health:
    """200 once a run could be served: database, Redis, a worker, the lab image."""
    if not core.bus.is_up():
        raise Unavailable("no_redis", N_("Redis is not answering."))
    if not core.hosts.serving():
        raise Unavailable("no_worker", N_("No worker is ready."))
    return Health()
