"""One beat for all that polls: jobs that wake together cost an idle machine less than jobs that each keep their own."""

import asyncio
import time

# uvloop's timers count whole milliseconds. A job that woke just before its beat would run again and again until it.
_PAST_THE_BEAT_SECONDS = 0.002


async def next_beat(seconds: float) -> None:
    await asyncio.sleep(seconds - time.monotonic() % min(seconds, 1) + _PAST_THE_BEAT_SECONDS)
