"""The two kinds of error that a person gets to read."""


def N_(message: str) -> str:
    """Marks a message for extraction. It is translated where it is shown."""
    return message


class Refusal(Exception):
    """A request that we turn down, with a stable code and a message that can be translated."""

    status = 400

    def __init__(self, code: str, message: str, **values: object) -> None:
        super().__init__(message % values)
        self.code = code
        self.message = message
        self.values = values


class SignInNeeded(Refusal):
    """A refusal for want of a session, or of the right password."""

    status = 401


class Forbidden(Refusal):
    """A refusal that may be admitted openly."""

    status = 403


class NotFound(Refusal):
    """A refusal for what does not exist, or is somebody else's."""

    status = 404

    def __init__(self, message: str = N_("There is nothing at this address.")) -> None:
        super().__init__("not_found", message)


class Conflict(Refusal):
    """A refusal because of the state that something is in."""

    status = 409


class TooLarge(Refusal):
    """A refusal at a limit on size."""

    status = 413


class TooMany(Refusal):
    """A refusal at a limit on rate or number."""

    status = 429


class Unavailable(Refusal):
    """A refusal while a part of the platform is away."""

    status = 503


class SetupError(Exception):
    """Something that the operator must mend. The text names the cause and the remedy."""
