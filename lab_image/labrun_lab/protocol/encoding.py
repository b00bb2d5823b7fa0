"""The base classes of typed messages, and their JSON form."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, cast, dataclass_transform, get_args

Json = dict[str, Any]

# Labs run on through an upgrade, so a field's name on the wire never changes.
_WIRE_NAMES = {"context": "place"}
UNLESS_DEFAULT = {"sent": "unless default"}
"""A field's metadata. The agent of b1df2f1 refuses a context with fields that it does not know."""


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Message:
    """A dataclass that travels as a JSON object."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(kw_only=True, eq=False, repr=False)(cls)


class Request[Reply](Message):
    """The first message on a channel. `op` names it on the wire, and `Reply` is its answer."""

    by_op: ClassVar[dict[str, type["Request[Any]"]]] = {}
    op: ClassVar[str]
    reply: ClassVar[Any]

    def __init_subclass__(cls, op: str | None = None) -> None:
        super().__init_subclass__()
        if op:
            cls.op, cls.reply = op, get_args(vars(cls)["__orig_bases__"][0])[0]
            cls.by_op[op] = cls


class Bounds:
    """Limits on a reply's field, as pydantic names them. The receiver enforces them."""

    def __init__(self, **bounds: object) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self._bounds


def encode(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False, default=_as_json).encode(errors="replace")


def decode_request(sent: Json) -> Request[Any]:
    """Builds a request from a trusted sender. Fields that a later release adds are ignored."""
    request: Request[Any] = _build(Request.by_op[sent["op"]], sent)
    return request


def _as_json(message: Message) -> Json:
    own = {
        _WIRE_NAMES.get(each.name, each.name): value
        for each in fields(cast(Any, message))
        if (value := getattr(message, each.name)) != each.default or not each.metadata
    }
    return {"op": message.op, **own} if isinstance(message, Request) else own


def _build(kind: Any, sent: Json) -> Any:
    values = {}
    for each in fields(kind):
        if (name := _WIRE_NAMES.get(each.name, each.name)) in sent:
            is_nested = isinstance(each.type, type) and issubclass(each.type, Message)
            values[each.name] = _build(each.type, sent[name]) if is_nested else sent[name]
    return kind(**values)
