"""Reads another program's JSON without trusting its shape: a value of the wrong type counts as empty."""

import contextlib
import functools
from typing import Any, TypeVar, get_args

import msgspec

from board.model.event import JSONObject

S = TypeVar("S", bound=msgspec.Struct)

TOO_LARGE = 10**15


def as_object(value: Any) -> JSONObject:
    return value if type(value) is dict else {}


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_objects(value: Any) -> list[JSONObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < TOO_LARGE else None


def as_count(value: Any) -> int:
    if type(value) is int:
        return value if 0 <= value < TOO_LARGE else 0
    return 0 if value is None else int(as_number(value) or 0)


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
            fitting[field.name] = as_count(item)
        else:
            with contextlib.suppress(msgspec.ValidationError):
                fitting[field.name] = msgspec.convert(item, field.type)
    return shape(**fitting)


_fields_of = functools.cache(msgspec.structs.fields)
