"""Imports ahead of the first cell, and whether the home has since changed what they would do."""

from __future__ import annotations

import contextlib
import importlib
import os
import site
import sys
from importlib.machinery import PathFinder
from pathlib import Path

_HOME = os.path.expanduser("~") + "/"


class OwnModule(BaseException):
    """A module of the learner's, which only their cell may run. Libraries do not catch this."""


class Preloader:
    """A finder that finds nothing. It notes which names are looked for, and refuses the home's."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._settings = _settings()
        self._refused = False

    def load(self, statement: str, namespace: dict[str, object]) -> bool:
        """Runs an import, and says whether it succeeded."""
        backend = _backend()
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            exec(statement, namespace)
        except BaseException:
            return False
        finally:
            sys.meta_path.remove(self)
            sys.stdout.flush()
            sys.stderr.flush()
        # The cell runs `%matplotlib inline` again, which would undo an import's choice.
        chose_backend = statement.startswith(("import", "from")) and backend not in (
            None,
            _backend(),
        )
        return not (self._refused or chose_backend)

    def is_current(self) -> bool:
        suspects = self._names & {name.partition(".")[0] for name in os.listdir()}
        if suspects:
            importlib.invalidate_caches()
        return self._settings == _settings() and not any(map(_is_own, suspects))

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is None:
            self._names.add(name)
            if _is_own(name):
                self._refused = True
                raise OwnModule(name)


def _is_own(name: str) -> bool:
    # An editable install has a finder of its own.
    finders = sys.meta_path[sys.meta_path.index(PathFinder) :]
    specs = (each.find_spec(name, None) for each in finders if hasattr(each, "find_spec"))
    spec = next(filter(None, specs), None)
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return any(os.path.abspath(place).startswith(_HOME) for place in places)


def _backend() -> object:
    return dict.get(getattr(sys.modules.get("matplotlib"), "rcParams", {}), "backend")


def _settings() -> list[object]:
    """Gives the folder itself, the state of the home's packages, and Matplotlib's settings."""
    folders = (Path(), Path(os.environ.get("MPLCONFIGDIR", ".")))
    places = [Path(site.getusersitepackages()), *(each / "matplotlibrc" for each in folders)]
    found: list[object] = [os.stat(".").st_ino]
    for place in (*places, folders[1] / "stylelib"):
        with contextlib.suppress(OSError):
            found.append((place, place.stat().st_ctime_ns))
    return found
