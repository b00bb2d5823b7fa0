"""How many labs wait for new learners."""

import time

from attrs import define
from labrun_orchestrator.settings import Settings

from labrun_worker.labs.rows import LabRows

_FEWEST = 3
_MOST = 40
_SHARE_OF_ROOM = 0.1
_ARRIVAL_SECONDS = 15 * 60
_SLACK = 2


@define
class SparePool:
    """The pool's size. A server's follows its free memory, and a laptop's its new accounts too."""

    _settings: Settings
    _rows: LabRows
    _newcomers: int = 0

    @property
    def _is_laptop(self) -> bool:
        return not (self._settings.domain or self._settings.public_url)

    def count_newcomers(self) -> None:
        if self._is_laptop and self._settings.spare_labs is None:
            self._newcomers = self._rows.count_accounts_since(time.time() - _ARRIVAL_SECONDS)

    def wanted(self, present: int, room: int) -> int:
        """Gives the size for a host that has `present` spares, and `room` for more labs."""
        if self._settings.spare_labs is not None:
            return self._settings.spare_labs
        size = max(_FEWEST, min(_MOST, int((present + room) * _SHARE_OF_ROOM)))
        if self._is_laptop:
            size = min(size, _FEWEST + self._newcomers)
        # Free memory wavers, and must not have one spare stopped and started for ever.
        return present if size < present <= size + _SLACK else size
