"""Builds the lab image, if this checkout's is missing."""

import tempfile
from pathlib import Path

from labrun_orchestrator import installation
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.image import ensure_image
from labrun_orchestrator.settings import Settings

with tempfile.TemporaryDirectory() as folder:
    installation.create(Path(folder))
    settings = Settings(data_dir=Path(folder), lab_extension=None)
    ensure_image(Engine(installation.load(settings)), settings, print)
