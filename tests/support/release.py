"""The last release, taken from the repository's history and run on this checkout's packages."""

import subprocess
import sys

from support.places import ROOT

RELEASE = "b1df2f1"
_SOURCES = ("lab_image", "migrations", "orchestrator", "web", "worker")


def unpack_release(folder):
    """Gives its `labrun` command."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    (folder / "web/labrun_web/static").symlink_to(ROOT / "web/labrun_web/static")
    path = ":".join(str(folder / each) for each in _SOURCES)
    (program := folder / "labrun").write_text(
        f'#!/bin/sh\nPYTHONPATH="{path}" exec "{sys.executable}" -m labrun_orchestrator.cli "$@"\n'
    )
    program.chmod(0o755)
    return program
