"""`labrun worker`: the Celery worker of one host."""

import os
import warnings

from celery.exceptions import SecurityWarning
from labrun_orchestrator.bus import queue_of
from labrun_orchestrator.startup import serving

from labrun_worker.factory import Worker

# Celery warns of running as root. Whoever has Docker's socket is root already.
warnings.filterwarnings("ignore", category=SecurityWarning)
with serving() as services:
    worker, host_id = Worker(services), services.installation.host_id
    for name, task in worker.tasks.items():
        services.bus.celery.task(name=name)(task)
    # Threads, because tasks must reach the links, which live in this process. No task waits for
    # capacity or for a run's end, so a few serve any number of labs.
    consumer = services.bus.celery.Worker(
        hostname=host_id,
        queues=[queue_of(host_id)],
        pool="threads",
        concurrency=4,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # Celery imports its parts on first use, in cycles that break if two threads enter them at once.
    services.bus.send(host_id, "ping")
    worker.start()
    try:
        consumer.start()
    finally:
        worker.stop()
    os._exit(0)  # Without waiting for threads that wait for an outage to pass.
