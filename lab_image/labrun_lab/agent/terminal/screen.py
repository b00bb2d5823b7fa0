"""What a terminal has shown lately, for any number of viewers."""

import asyncio
from collections.abc import AsyncIterator

_KEPT = 256 * 1024
_CHUNK = 64 * 1024
_CANCEL_ESCAPE = b"\x18\x1b[0m"
_ENTER_ALTERNATE, _LEAVE_ALTERNATE = b"\x1b[?1049h", b"\x1b[?1049l"
# Colours, scrolling region, cursor, cursor keys, keypad and mouse, as a shell expects them.
_PLAIN_MODES = b"\x1b[!p\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l"


class Screen:
    """A terminal's latest bytes, which viewers read at their own pace."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._end = 0
        self._is_alternate = False
        self._changed = asyncio.Event()

    def write(self, data: bytes) -> None:
        self._bytes += data
        self._end += len(data)
        fresh = -len(data) - len(_ENTER_ALTERNATE)  # A read may end in the middle of one.
        entered, left = (
            self._bytes.rfind(it, fresh) for it in (_ENTER_ALTERNATE, _LEAVE_ALTERNATE)
        )
        if entered != left:
            self._is_alternate = entered > left
        del self._bytes[:-_KEPT]
        self._changed.set()

    def say(self, notice: str) -> None:
        self.write(_aside(notice))

    def restore(self) -> bool:
        """Leaves the full screen of a program that has ended, and says whether there was one."""
        if was_alternate := self._is_alternate:
            self.write(_CANCEL_ESCAPE + _LEAVE_ALTERNATE + _PLAIN_MODES)
        return was_alternate

    async def stream(self, cut_notice: str) -> AsyncIterator[bytes]:
        """Gives the past as one piece, and then what comes.

        A slow viewer skips ahead, so that it never holds up the program.
        """
        position = self._end
        yield bytes(self._bytes)
        while True:
            while position == self._end:
                self._changed.clear()
                await self._changed.wait()
            if self._end - position > len(self._bytes):
                position = self._end - _CHUNK
                yield _CANCEL_ESCAPE + _aside(cut_notice)
                continue
            start = len(self._bytes) - (self._end - position)
            chunk = bytes(self._bytes[start : start + _CHUNK])
            position += len(chunk)
            yield chunk
            if len(chunk) > 1024:
                await asyncio.sleep(0.03)  # A flood is paced to what a browser can draw.


def _aside(notice: str) -> bytes:
    return f"\r\n\x1b[33m{notice}\x1b[0m\r\n".encode()
