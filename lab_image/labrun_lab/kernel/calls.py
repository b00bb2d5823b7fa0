"""What the agent asks of a kernel between cells. Each call answers in JSON."""

import json
import os

from ipykernel.zmqshell import ZMQInteractiveShell

from labrun_lab.kernel import checks


def enter_lesson(folder: str, language: str) -> str:
    """Gives a warm kernel its lesson."""
    os.chdir(folder)
    os.environ.update(PWD=folder, LABRUN_WORKDIR=folder, LABRUN_LANGUAGE=language)
    return json.dumps(None)


def check(source: str) -> str:
    return json.dumps(checks.judge(source, ZMQInteractiveShell.instance().user_ns))
