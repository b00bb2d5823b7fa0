"""The pages that show one terminal. It has the size of the one that was typed into last."""

from collections.abc import Callable

Size = tuple[int, int]


class Viewers:
    """The sizes of the pages that show a terminal."""

    def __init__(self, resize: Callable[[Size], None]) -> None:
        self._resize = resize
        self._sizes: dict[int, Size | None] = {}
        """By channel, the one in use first."""

    def __bool__(self) -> bool:
        return bool(self._sizes)

    def report(self, viewer: int, size: Size | None = None) -> None:
        """Records a size. A newcomer goes last, so merely looking changes nothing for others."""
        self._sizes[viewer] = size
        self._apply()

    def use(self, viewer: int) -> None:
        if next(iter(self._sizes)) != viewer:
            self._sizes = {viewer: self._sizes[viewer]} | self._sizes
            self._apply()

    def leave(self, viewer: int) -> None:
        del self._sizes[viewer]
        self._apply()

    def _apply(self) -> None:
        if size := next(filter(None, self._sizes.values()), None):
            self._resize(size)
