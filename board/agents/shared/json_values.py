"""Reads another program's JSON without trusting its shape: a value of the wrong type counts as empty."""

from typing import Any

from board.model.event import JSONObject

_TOO_LARGE = 10**15


def as_object(value: Any) -> JSONObject:
    return value if type(value) is dict else {}


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_objects(value: Any) -> list[JSONObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < _TOO_LARGE else None


def as_count(value: Any) -> int:
    if type(value) is int:
        return value if 0 <= value < _TOO_LARGE else 0
    return 0 if value is None else int(as_number(value) or 0)
