import asyncio
import contextlib

import pytest

from board.forward.tasks import until_first_ends


def test_a_cancellation_is_not_lost_to_a_failure_nor_to_a_task_that_ignores_the_first():
    async def fails_as_the_caller_is_cancelled(caller):
        asyncio.get_running_loop().call_soon(caller.cancel)
        raise OSError

    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async def main():
        with pytest.raises(asyncio.CancelledError):
            await until_first_ends(stubborn(), fails_as_the_caller_is_cancelled(asyncio.current_task()))
        return len(asyncio.all_tasks())

    assert asyncio.run(main()) == 1
