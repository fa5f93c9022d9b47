"""Runs the sender's loops side by side.

`asyncio.TaskGroup` cannot serve: before Python 3.13 it loses a cancellation that arrives just as one of its tasks
fails, and a sender that was turned off would then go on.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

_CANCEL_AGAIN_SECONDS = 0.05


async def until_first_ends(*work: Coroutine[Any, Any, object]) -> None:
    """Returns, or raises, as the first to end does. By then, as when it is cancelled, all of the others have ended."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _stop(tasks)
    for task in ended:
        task.result()


async def _stop(tasks: list[asyncio.Task[object]]) -> None:
    """It cancels again and again, because the HTTP client too can lose a cancellation while it connects."""
    cancellation = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=_CANCEL_AGAIN_SECONDS)
        except asyncio.CancelledError as error:
            cancellation = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # or asyncio would log it as never retrieved
    if cancellation:
        raise cancellation
