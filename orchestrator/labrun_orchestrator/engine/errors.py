"""Docker's errors, as the rest of labrun sees them."""

import contextlib
from collections.abc import Iterator

from docker.errors import APIError, DockerException


class EngineError(Exception):
    """A call to Docker that failed."""


class EngineRefused(EngineError):
    """A refusal by the engine, in its own words."""


class EngineAway(EngineError):
    """An engine that did not answer."""


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Turns the SDK's errors into ours. It also serves as a decorator."""
    try:
        yield
    except APIError as error:
        # These come from whatever stands in front of the engine.
        kind = EngineAway if error.status_code in (502, 503, 504) else EngineRefused
        raise kind(error.explanation or str(error)) from error
    except DockerException as error:
        raise EngineRefused(str(error)) from error
    except OSError as error:
        raise EngineAway(str(error)) from error
