"""What only the lab can see of why a run failed. The platform words the explanation."""

import os
import re
import sys
from importlib.machinery import PathFinder

from labrun_lab.agent.paths import PACKAGES
from labrun_lab.agent.run import Run
from labrun_lab.protocol.messages import Clues

_IMPORT_ERROR = re.compile(r"^(?:Attribute|Import|ModuleNotFound)Error: (.*)", re.MULTILINE)
_MODULE = re.compile(r"(?:module|from|;) '(\w{1,100})[.']")


def clues(run: Run) -> Clues:
    if run.folder is None:
        return Clues()
    folder = os.fsencode(run.folder).decode(errors="replace")
    return Clues(folder=folder, shadowing=_shadowing_file(run, run.folder))


def _shadowing_file(run: Run, folder: str) -> str | None:
    """A file that Python has imported in place of the module that the error names."""
    packages = (PACKAGES / (run.context.packages or "none")).glob("lib/*/site-packages")
    installed = [*sys.path, *map(str, packages)]
    for name in _MODULE.findall(" ".join(_IMPORT_ERROR.findall(run.output_tail))):
        if run.kind == "cell" and name in sys.stdlib_module_names:
            continue  # A kernel looks in the standard library before it looks in its folder.
        if os.path.isfile(f"{folder}/{name}.py") and PathFinder.find_spec(name, installed):
            return f"{name}.py"
    return None
