"""Regular expressions that are compiled at their first use. Compiling them all would make a start a tenth longer."""

import re
from functools import cached_property
from typing import Any, AnyStr, cast

_deferred: list[tuple[Any, int]] = []


def _of_compiled(name: str) -> Any:
    """The instance keeps the value, so every later use goes straight to the compiled pattern."""
    return cached_property(lambda self: getattr(re.compile(self.pattern, self._flags), name))


class _Deferred:
    def __init__(self, pattern: Any, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    # The functions of `re` use an argument as it is if it passes for a compiled pattern.
    __class__ = re.Pattern  # type: ignore[assignment]

    match, fullmatch, search = map(_of_compiled, ("match", "fullmatch", "search"))
    findall, finditer, split = map(_of_compiled, ("findall", "finditer", "split"))
    sub, subn = map(_of_compiled, ("sub", "subn"))
    flags, groups, groupindex = map(_of_compiled, ("flags", "groups", "groupindex"))


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for a module that a start imports."""
    _deferred.append((pattern, flags))
    return cast("re.Pattern[AnyStr]", _Deferred(pattern, flags))


def compile_all() -> None:
    """Fills the cache of `re`, so that processes which are forked from this one do not each compile the patterns."""
    for pattern, flags in _deferred:
        re.compile(pattern, flags)
