"""One JSON object per line, or plain lines for a person at a terminal."""

import logging
import sys

import structlog


def configure(*, plain: bool = False) -> None:
    """Sets up logging. `plain` also keeps to warnings and errors."""
    level = logging.WARNING if plain else logging.INFO
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # A plain traceback: a rich one shows local variables, and with them passwords.
        structlog.processors.format_exc_info,
    ]
    render: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if plain:
        render = structlog.dev.ConsoleRenderer(
            colors=False, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, render],
        )
    )
    # A health check that only opens the worker's port would be logged as a broken handshake.
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    # It warns of each task that arrives while a worker is shutting down.
    logging.getLogger("kombu.transport.virtual.base").setLevel(logging.ERROR)
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
