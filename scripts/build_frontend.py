"""Hatchling's hook that bundles the front end into the wheel."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildFrontend(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (npm := shutil.which("npm")) is None:
            raise SystemExit(
                "Building labrun from its source needs Node.js and npm. "
                "Install them, or use `docker compose up`, which needs neither."
            )
        frontend = Path(self.root) / "web" / "frontend"
        subprocess.run([npm, "ci", "--omit=dev", "--ignore-scripts"], cwd=frontend, check=True)
        subprocess.run([npm, "run", "build"], cwd=frontend, check=True)
