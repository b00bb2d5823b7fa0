"""What is wrong with a request, in words for a person.

A message begins with the field's name, which a form replaces by that field's label.
"""

from typing import Any

from labrun_orchestrator.errors import N_, Refusal

_EMPTY = N_("%(field)s: Please fill this in.")
_TOO_SMALL = N_("%(field)s: This must be at least %(limit)s.")
_TOO_LARGE = N_("%(field)s: This may be at most %(limit)s.")
_WHOLE = N_("%(field)s: This must be a whole number.")
_ONE_OF = N_("%(field)s: This must be one of: %(limit)s.")
_OTHER = N_("%(field)s: This value is not valid.")

# By pydantic's type of error: the message, and where pydantic puts its limit.
_MESSAGES = {
    "missing": (_EMPTY, None),
    "string_too_short": (_EMPTY, None),
    "too_short": (_EMPTY, None),
    "string_too_long": (N_("%(field)s: This may have at most %(limit)s characters."), "max_length"),
    "too_long": (N_("%(field)s: This may have at most %(limit)s entries."), "max_length"),
    "greater_than_equal": (_TOO_SMALL, "ge"),
    "less_than_equal": (_TOO_LARGE, "le"),
    "int_from_float": (_WHOLE, None),
    "int_parsing": (_WHOLE, None),
    "literal_error": (_ONE_OF, "expected"),
    "enum": (_ONE_OF, "expected"),
}


class Invalid(Refusal):
    """A refusal of a request's form."""

    status = 422


def invalid(error: dict[str, Any]) -> Invalid:
    """Turns one of the errors of a `RequestValidationError` into a refusal."""
    field = next((part for part in error["loc"][1:] if isinstance(part, str)), None)
    if field is None:
        return Invalid(
            "bad_request", N_("The request's body is not the JSON that this call takes.")
        )
    message, key = _MESSAGES.get(error["type"], (_OTHER, None))
    limit = str(error["ctx"][key]).removesuffix(".0").replace("' or '", "', '") if key else ""
    return Invalid(
        "bad_request", message, field=field.encode(errors="replace").decode(), limit=limit
    )
