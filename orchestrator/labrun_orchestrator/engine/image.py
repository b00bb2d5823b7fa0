"""The lab image, named by a hash of what it is built from."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import labrun_lab
from docker.errors import APIError, ImageNotFound

from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.settings import DAY, Settings

CONTEXT = Path(labrun_lab.__file__).parent
REPOSITORY = "labrun-lab"
KEEP_OLD_IMAGES = 14 * DAY


@functools.cache
def own_tag() -> str:
    digest = hashlib.sha256()
    for path in sorted(CONTEXT.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(f"{path.relative_to(CONTEXT)}\0".encode() + path.read_bytes())
    return f"{REPOSITORY}:{digest.hexdigest()[:12]}"


def ensure_image(engine: Engine, settings: Settings, progress: Callable[[str], None]) -> str:
    """Builds what is missing, and gives the image that labs start from."""
    try:
        engine.api.inspect_image(own_tag())
    except ImageNotFound:
        _build(engine, settings, progress, CONTEXT, own_tag())
    if settings.lab_extension is None:
        return own_tag()
    if not (settings.lab_extension / "Dockerfile").is_file():
        raise SetupError(
            f"LABRUN_LAB_EXTENSION names {settings.lab_extension}, which has no Dockerfile. "
            "Add one, or unset it."
        )
    # Built at every start, from Docker's cache, so that it follows an upgrade of ours.
    tag = f"{engine.name('lab')}:latest"
    _build(engine, settings, progress, settings.lab_extension, tag, {"LAB_IMAGE": own_tag()})
    return tag


def remove_old_images(engine: Engine, now: float) -> None:
    """Those of earlier releases. Docker keeps any that a container still uses."""
    current = engine.api.images(name=own_tag())
    if not current or now - current[0]["Created"] < KEEP_OLD_IMAGES:
        return
    for image in engine.api.images(name=REPOSITORY):
        if image["Created"] < current[0]["Created"]:
            with contextlib.suppress(APIError):
                engine.api.remove_image(image["Id"])


def _build(
    engine: Engine,
    settings: Settings,
    progress: Callable[[str], None],
    context: Path,
    tag: str,
    arguments: dict[str, str] | None = None,
) -> None:
    last_line = ""
    for message in engine.api.build(
        path=str(context),
        tag=tag,
        buildargs=arguments,
        network_mode=settings.build_network,
        rm=True,
        forcerm=True,
        decode=True,
    ):
        if "error" in message:
            raise SetupError(
                f"The lab image could not be built: {last_line or message['error']} "
                "If builds cannot reach the internet, set LABRUN_BUILD_NETWORK=host."
            )
        for line in filter(str.strip, message.get("stream", "").splitlines()):
            if not line.startswith((" --->", "Removing intermediate", "\x1b[0m")):
                last_line = line.strip()
                progress(last_line)
