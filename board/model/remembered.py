"""A cache for a function of one text. Unlike `functools.lru_cache`, it holds on to no long text."""

from collections.abc import Callable
from typing import Any


class Remembered(dict[Any, Any]):
    """Looking up a value gives the function's result for it. The cache is emptied when it is full."""

    def __init__(self, function: Callable[[Any], Any], *, longest: int, most: int) -> None:
        self._function, self._longest, self._most = function, longest, most

    def __missing__(self, value: Any) -> Any:
        result = self._function(value)
        if type(value) in (str, bytes) and len(value) <= self._longest:
            if len(self) >= self._most:
                self.clear()
            self[value] = result
        return result
