"""`labrun worker`: the Celery worker of one host."""

import os
import warnings

from celery.exceptions import SecurityWarning
from labrun_orchestrator.bus import queue_of
from labrun_orchestrator.core import Core
from labrun_orchestrator.startup import serving

from labrun_worker.runtime import Runtime


def work(core: Core) -> None:
    runtime = Runtime(core)
    celery = core.bus.celery
    # No task waits for capacity or for a run's end, so a few threads serve any number of labs.
    celery.task(name="dispatch")(runtime.dispatch)
    celery.task(name="tend")(runtime.tend)
    celery.task(name="prove")(runtime.prove)
    runtime.start()
    # Threads, because tasks must reach the links, which live in this process.
    worker = celery.Worker(
        hostname=core.installation.host_id,
        queues=[queue_of(core.installation.host_id)],
        pool="threads",
        concurrency=4,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        runtime.stop()
    os._exit(0)  # Without waiting for threads that wait for an outage to pass.


# Celery warns of running as root. Whoever has Docker's socket is root already.
warnings.filterwarnings("ignore", category=SecurityWarning)
with serving() as wired:
    work(wired)
