"""Tells a parser whether the file that it reads was written on this machine.

A path or a pid in a container's or another account's file may mean something else here, so it must not be looked up.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from board.model.event import RawEvent, without

P = ParamSpec("P")
T = TypeVar("T")

_IS_LOCAL = ContextVar("is_local", default=True)


def is_local() -> bool:
    return _IS_LOCAL.get()


def as_remote(read: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Calls a function that reads another machine's files."""
    token = _IS_LOCAL.set(False)
    try:
        return read(*arguments, **keywords)
    finally:
        _IS_LOCAL.reset(token)


def without_process(event: RawEvent) -> RawEvent:
    return event | {"facts": without(event["facts"], ["process"])} if "process" in event.get("facts", ()) else event
