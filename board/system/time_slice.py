"""Keeps long work from holding up the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.003


class TimeSlice:
    """Lets other requests run every few milliseconds of a long loop, so that no agent's post waits for that loop."""

    def __init__(self) -> None:
        self._ends_at = time.monotonic() + _SLICE_SECONDS

    async def pause_if_used_up(self) -> bool:
        """True if it paused, in which case any session may have changed."""
        if time.monotonic() < self._ends_at:
            return False
        await asyncio.sleep(0)
        self._ends_at = time.monotonic() + _SLICE_SECONDS
        return True


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause whenever a time slice is used up. Give it a copy of a collection that may change."""
    ends_at = time.monotonic() + _SLICE_SECONDS
    for item in items:
        if time.monotonic() >= ends_at:
            await asyncio.sleep(0)
            ends_at = time.monotonic() + _SLICE_SECONDS
        yield item
