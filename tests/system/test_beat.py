import time

import uvloop

from board.system.beat import next_beat


def test_a_job_wakes_at_most_once_in_each_beat():
    async def beats_woken_in():
        return [await next_beat(0.02) or time.monotonic() // 0.02 for _ in range(40)]

    assert len(set(uvloop.run(beats_woken_in()))) == 40
