"""Reads another program's JSON without trusting its shape: a value of the wrong type counts as empty."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, get_args

import msgspec

from board.model.event import JSONObject

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=msgspec.Struct)

TOO_LARGE = 10**15
UNREAD_TOKENS = "a token count is no number, and was left out of the usage"

_unread: ContextVar[list[object] | None] = ContextVar("unread_token_counts", default=None)


def as_object(value: Any) -> JSONObject:
    return value if type(value) is dict else {}


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_objects(value: Any) -> list[JSONObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_number(value: Any) -> float | None:
    """Some programs write their numbers in quotes."""
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return None
    return value if type(value) in (int, float) and 0 <= value < TOO_LARGE else None


def as_count(value: Any) -> int:
    if type(value) is int:
        return value if 0 <= value < TOO_LARGE else 0
    return 0 if value is None else int(as_number(value) or 0)


def as_tokens(value: Any) -> int:
    """Like `as_count`, but a value that is no count is reported, since a silent 0 would make the cost wrong."""
    if type(value) is int and 0 <= value < TOO_LARGE:
        return value
    if (number := as_number(value)) is None and value is not None:
        if (unread := _unread.get()) is None:
            logger.warning("In what an agent sent, %s.", UNREAD_TOKENS)
        else:
            unread.append(value)
    return int(number or 0)


@contextlib.contextmanager
def unread_token_counts() -> Iterator[list[object]]:
    """Collects the values that `as_tokens` cannot read, for a caller that has a better place for them than the log."""
    token = _unread.set(unread := list[object]())
    try:
        yield unread
    finally:
        _unread.reset(token)


def as_struct(value: Any, shape: type[S]) -> S:
    """A field of the wrong type keeps its default. A field whose default is 0 is read as a count."""
    given, fitting = as_object(value), {}
    for field in _fields_of(shape):
        if field.encode_name not in given:
            continue
        item, types = given[field.encode_name], (field.type, *get_args(field.type))
        if inner := next((one for one in types if hasattr(one, "__struct_fields__")), None):
            fitting[field.name] = as_struct(item, inner)
        elif field.default == 0:
            fitting[field.name] = as_tokens(item) if field.name.endswith("tokens") else as_count(item)
        else:
            with contextlib.suppress(msgspec.ValidationError):
                fitting[field.name] = msgspec.convert(item, field.type)
    return shape(**fitting)


_fields_of = functools.cache(msgspec.structs.fields)
