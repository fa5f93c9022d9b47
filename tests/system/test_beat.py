import asyncio
import math
from types import SimpleNamespace

import pytest

from board.system import beat


@pytest.mark.parametrize("seconds", [0.25, 0.5, 1])
@pytest.mark.parametrize("start", [1000, 1000.0004, 1000.2496, 1000.7])
def test_a_job_wakes_once_in_each_beat_although_timers_round_down(monkeypatch, seconds, start):
    clock = SimpleNamespace(now=start)

    async def sleep_like_uvloop(delay):
        clock.now += math.floor(delay * 1000) / 1000 - 0.0005

    monkeypatch.setattr(beat, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(beat, "asyncio", SimpleNamespace(sleep=sleep_like_uvloop))

    async def beats_woken_in():
        return [await beat.next_beat(seconds) or int(clock.now // seconds) for _ in range(40)]

    first = int(start // seconds) + 1
    assert asyncio.run(beats_woken_in()) == list(range(first, first + 40))
