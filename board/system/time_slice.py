"""Keeps long work from holding up the event loop.

Work on the sessions in memory stays on the loop, and pauses every few milliseconds. Work on data of its own can go to a
thread.
"""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

MOST_BYTES_ON_THE_LOOP = 32 << 10
"""Even the most awkward text of this size is decoded and masked within about 30 ms."""

_SLICE_SECONDS = 0.003
_LONG_STEP_SECONDS = 0.005
_TURNS_FOR_A_REQUEST = 6
"""From accepting a connection to the reply, a request takes about this many turns of the event loop."""


class TimeSlice:
    """Lets other requests run every few milliseconds of a long loop, so that no agent's post waits for that loop."""

    def __init__(self) -> None:
        self._ends_at = time.monotonic() + _SLICE_SECONDS

    async def pause_if_used_up(self) -> bool:
        """True if it paused, in which case any session may have changed."""
        if time.monotonic() < self._ends_at:
            return False
        await self.pause()
        return True

    async def pause(self) -> None:
        self._ends_at = await _pause(self._ends_at)


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause whenever a time slice is used up. Give it a copy of a collection that may change."""
    ends_at = time.monotonic() + _SLICE_SECONDS  # awaiting a `TimeSlice` for each item would double a cheap loop's cost
    for item in items:
        if time.monotonic() >= ends_at:
            ends_at = await _pause(ends_at)
        yield item


async def _pause(ended_at: float) -> float:
    """Returns when the next slice ends. After a long step it lets whole requests through, or each of a request's turns
    would wait for one more such step."""
    for _ in range(_TURNS_FOR_A_REQUEST if time.monotonic() > ended_at + _LONG_STEP_SECONDS else 1):
        await asyncio.sleep(0)
    return time.monotonic() + _SLICE_SECONDS


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For computing, where `asyncio.to_thread` is for waiting. It must touch nothing that the loop changes."""
    return await asyncio.get_running_loop().run_in_executor(_computing_threads(), function, *arguments)


@functools.cache
def _computing_threads() -> ThreadPoolExecutor:
    """Few, because the event loop takes turns at the interpreter with each of them."""
    return ThreadPoolExecutor(2, "compute")
