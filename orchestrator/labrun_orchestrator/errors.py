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
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also what somebody else's things look like."""

    status = 404

    def __init__(self, message: str = N_("There is nothing at this address.")) -> None:
        super().__init__("not_found", message)


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class TooMany(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503


class SetupError(Exception):
    """Something that the operator must mend. The text names the cause and the remedy."""
