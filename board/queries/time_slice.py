"""Keeps a long query from holding up the event loop."""

import asyncio
import time

_SLICE_SECONDS = 0.003


class TimeSlice:
    """Lets other requests run every few milliseconds of a long loop, so that no agent's post waits for a query."""

    def __init__(self) -> None:
        self._ends_at = time.monotonic() + _SLICE_SECONDS

    async def pause_if_used_up(self) -> bool:
        """True if it paused, in which case any session may have changed."""
        if time.monotonic() < self._ends_at:
            return False
        await asyncio.sleep(0)
        self._ends_at = time.monotonic() + _SLICE_SECONDS
        return True
