"""What every process does first, and how it reports that it cannot."""

import contextlib
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterator

from sqlalchemy.exc import OperationalError

from labrun_orchestrator import logs
from labrun_orchestrator.accounts.signup import SignUp
from labrun_orchestrator.errors import Refusal, SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import Settings, load_settings
from labrun_orchestrator.storage import schema

LIFELINE = "LABRUN_LIFELINE"
"""Names a pipe that closes when the parent process ends."""
_DESCRIPTORS = 24576  # macOS allows no more.


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (SetupError, Refusal) as error:
        sys.exit(f"labrun: {error}")
    except OperationalError as error:
        cause = str(error.orig).splitlines()[0]
        sys.exit(f"labrun: The database cannot be used ({cause}). Check LABRUN_DATABASE_URL.")


def open_services(settings: Settings) -> Services:
    services = Services(settings)
    schema.require_current(services.database)
    return services


@contextlib.contextmanager
def serving() -> Iterator[Services]:
    with one_line_errors():
        settings = load_settings()
        logs.configure(plain=settings.log_format == "plain")
        # Each lab and each open page costs descriptors, and the usual soft limit is 1024.
        ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        wanted = _DESCRIPTORS if ceiling == resource.RLIM_INFINITY else min(ceiling, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
        if LIFELINE in os.environ:
            threading.Thread(
                target=_end_with_parent, args=[int(os.environ.pop(LIFELINE))], daemon=True
            ).start()
        yield open_services(settings)


def _end_with_parent(lifeline: int) -> None:
    """Ends this process with `labrun up`, so that no worker is left beside the next one."""
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def require_free_port(settings: Settings) -> None:
    try:
        family = socket.AF_INET6 if ":" in settings.bind else socket.AF_INET
        socket.create_server((settings.bind, settings.port), family=family).close()
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.bind}:{settings.port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port or LABRUN_PORT."
        ) from None


def announce(settings: Settings, signup: SignUp) -> None:
    if link := signup.setup_link():
        print(f"To become the administrator, open this link, which works once: {link}")
    print(f"labrun is ready at {settings.url}", flush=True)
