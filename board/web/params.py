"""Query parameters, read strictly: a mistake is a 422 that names the parameter, never an empty result."""

import base64
from collections.abc import Collection
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.registry import Place
from board.model import fields
from board.model.status import STATUSES
from board.queries.rows import Filters


def whole_number(request: Request, name: str, least: int = 0) -> int | None:
    text = request.query_params.get(name)
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= least):
        raise HTTPException(422, f"{name!r} must be a whole number, {least} or more")
    return int(text)


def one_of(request: Request, name: str, choices: Collection[str], default: str | None = None) -> str:
    """The first choice is the default, unless another is given."""
    chosen = request.query_params.get(name) or default or next(iter(choices))
    if chosen not in choices:
        raise HTTPException(422, f"{name!r} must be one of {', '.join(choices)}")
    return chosen


def limit(request: Request, default: int, most: int) -> int:
    return min(whole_number(request, "limit", least=1) or default, most)


def moment(request: Request, name: str) -> float | None:
    text = request.query_params.get(name)
    try:
        # An offset's plus sign turns into a space when a URL is typed by hand.
        return fields.timestamp(text.replace(" ", "+") if "T" in text else text) if text else None
    except ValueError as error:
        raise HTTPException(422, f"{name!r} {error}") from None


def filters(request: Request) -> Filters:
    def alternatives(name: str) -> frozenset[str]:
        return frozenset(filter(None, request.query_params.getlist(name)))

    status = frozenset(word for given in alternatives("status") for word in given.lower().split(","))
    if not status <= set(STATUSES):
        raise HTTPException(422, f"'status' must be one or more of {', '.join(STATUSES)}")
    chosen = {name: alternatives(name) for name in ("source", "agent", "model", "project", "task", "session")}
    return Filters(status, since=moment(request, "since"), until=moment(request, "until"), **chosen)


def cursor_for(place: tuple[object, ...]) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def place_in_cursor(request: Request) -> Place | None:
    place: Place | None = cursor_as(request, tuple[float, str])
    return place


def cursor_as(request: Request, shape: Any) -> Any:
    cursor = request.query_params.get("cursor")
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape) if cursor else None
    except ValueError:
        raise HTTPException(422, "'cursor' must be the `next` of an earlier reply") from None
