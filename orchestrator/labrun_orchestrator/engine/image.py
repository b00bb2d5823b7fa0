"""The lab image, named by a hash of what it is built from."""

import contextlib
import functools
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import labrun_lab
from docker.errors import APIError, ImageNotFound

from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import translated
from labrun_orchestrator.engine.proxy import proxy_variables
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.settings import DAY, Settings

CONTEXT = Path(labrun_lab.__file__).parent
REPOSITORY = "labrun-lab"
KEEP_OLD_IMAGES = 14 * DAY

_PULLING = (
    "Check that Docker's engine reaches the registry. Behind an HTTP proxy, it needs `proxies` "
    "in its daemon.json."
)
_BUILDING = (
    "If builds cannot reach the internet, set LABRUN_BUILD_NETWORK=host, and behind an HTTP proxy "
    "http_proxy and https_proxy."
)


@functools.cache
def own_tag() -> str:
    digest = hashlib.sha256()
    for path, content in _sources():
        digest.update(f"{path}\0".encode() + content)
    return f"{REPOSITORY}:{digest.hexdigest()[:12]}"


def ensure_image(engine: Engine, settings: Settings, progress: Callable[[str], None]) -> str:
    """Builds what is missing, and gives the image that labs start from."""
    if not has_image(engine, own_tag()):
        with _build_context() as context:
            _build(engine, settings, progress, context, own_tag())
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


@translated()
def has_image(engine: Engine, image: str) -> bool:
    try:
        engine.api.inspect_image(image)
    except ImageNotFound:
        return False
    return True


def pull(engine: Engine, image: str) -> None:
    try:
        for _ in _checked(engine.api.pull(image, stream=True, decode=True)):
            pass
    except APIError as error:
        raise SetupError(f"{image} could not be fetched: {_cause(error)}. {_PULLING}") from None


@translated()
def remove_old_images(engine: Engine, now: float) -> None:
    """Removes those of earlier releases. Docker keeps any that a container still uses."""
    current = engine.api.images(name=own_tag())
    if not current or now - current[0]["Created"] < KEEP_OLD_IMAGES:
        return
    for image in engine.api.images(name=REPOSITORY):
        if image["Created"] < current[0]["Created"]:
            with contextlib.suppress(APIError):
                engine.api.remove_image(image["Id"])


def _sources() -> Iterator[tuple[Path, bytes]]:
    """Gives the image's files with LF. With a Windows checkout's CRLF, no script would run."""
    for file in sorted(CONTEXT.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            yield file.relative_to(CONTEXT), file.read_bytes().replace(b"\r\n", b"\n")


@contextlib.contextmanager
def _build_context() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="labrun-image-") as folder:
        for path, content in _sources():
            (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            shutil.copymode(CONTEXT / path, file)
        yield Path(folder)


def _build(
    engine: Engine,
    settings: Settings,
    progress: Callable[[str], None],
    context: Path,
    tag: str,
    arguments: dict[str, str] | None = None,
) -> None:
    last_line = ""
    try:
        messages = engine.api.build(
            path=str(context),
            tag=tag,
            # Docker keeps the proxy's variables out of the image, and out of its cache's keys.
            buildargs=proxy_variables(settings.build_network) | (arguments or {}),
            network_mode=settings.build_network,
            rm=True,
            forcerm=True,
            decode=True,
        )
        for message in _checked(messages):
            for line in filter(str.strip, message.get("stream", "").splitlines()):
                if not line.startswith((" --->", "Removing intermediate", "\x1b[0m")):
                    last_line = line.strip()
                    progress(last_line)
    except APIError as error:
        after = f", after “{last_line}”" if last_line else ""
        remedy = _PULLING if " : FROM " in last_line else _BUILDING
        raise SetupError(
            f"The lab image could not be built: {_cause(error)}{after}. {remedy}"
        ) from None


def _checked(messages: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Raises the failure that a build or a pull reports in a message, after answering 200."""
    for message in messages:
        if failure := message.get("errorDetail"):
            raise APIError("failed", explanation=failure.get("message"))
        yield message


def _cause(error: APIError) -> str:
    """Gives the end of the explanation, which quotes a failed step whole before its cause."""
    return " ".join(str(error.explanation).split())[-400:].rstrip(".")
