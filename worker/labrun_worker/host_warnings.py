"""What this host's operator should mend: logged once, and shown in the console while it lasts."""

from dataclasses import asdict

import structlog
from labrun_lab.channels import Json
from labrun_orchestrator.engine.diagnosis import HostWarning

log = structlog.get_logger()


class HostWarnings:
    def __init__(self) -> None:
        self._by_topic: dict[str, list[HostWarning]] = {}

    def update(self, topic: str, found: list[HostWarning]) -> None:
        """Replaces those of a topic."""
        known = {warning.message for warning in self._by_topic.get(topic, [])}
        for warning in found:
            if warning.message not in known:
                log.warning(warning.message % warning.values)
        self._by_topic = self._by_topic | {topic: found}  # Another thread may be reading it.

    def report(self) -> list[Json]:
        return [asdict(warning) for found in self._by_topic.values() for warning in found]
