"""The ways in which a request to a lab can fail."""

from enum import StrEnum, auto


class Code(StrEnum):
    """The error codes that callers act on. Others are only shown, in the words of `reasons`."""

    ALREADY_STORED = auto()
    HOME_DAMAGED = auto()
    HOME_IN_USE = auto()
    HOME_MISSING = auto()
    HOST_DOWN = auto()
    LAB_FAILED = auto()
    LAB_NOT_RUNNING = auto()
    LINK_LOST = auto()
    NOT_FOUND = auto()


class LabError(Exception):
    """A request that did not succeed, with a stable code."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class Declined(LabError):
    """A refusal by this end. An operation raises it to close its channel with that code."""


class ChannelClosed(LabError):
    """The end of a channel. The code is the other end's, or empty for a normal end."""


class ProtocolError(LabError):
    """A breach of the link's rules by the other end."""

    def __init__(self, breach: str) -> None:
        super().__init__(breach)
        self.code = Code.LAB_FAILED
