"""The last release, taken from the repository's history and run on this checkout's packages."""

import subprocess
import sys

from support.places import ROOT

RELEASE = "b1df2f1"
_SOURCES = ("lab_image", "migrations", "orchestrator", "web", "worker")
_IMPORT_CELERY = """import sys
if "labrun_worker" in sys.orig_argv:
    import celery.app.amqp, celery.app.control, celery.apps.worker, celery.backends.base
    import celery.events, celery.worker.consumer, kombu.transport.redis
"""


def unpack_release(folder):
    """Gives its `labrun` command."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    (folder / "web/labrun_web/static").symlink_to(ROOT / "web/labrun_web/static")
    # Its worker can crash at its start, when two threads import Celery's parts at once.
    (folder / "worker/sitecustomize.py").write_text(_IMPORT_CELERY)
    path = ":".join(str(folder / each) for each in _SOURCES)
    (program := folder / "labrun").write_text(
        f'#!/bin/sh\nPYTHONPATH="{path}" exec "{sys.executable}" -m labrun_orchestrator.cli "$@"\n'
    )
    program.chmod(0o755)
    return program
