import asyncio
import math
from types import SimpleNamespace

import pytest

from board.system import watch
from board.system.watch import Watch


def test_what_changes_during_a_pause_is_left_to_a_sweep_and_then_notices_go_on(tmp_path):
    async def watch_and_write():
        watch = Watch(tmp_path, recursive=False, step_ms=10)
        hints = aiter(watch)
        assert (await anext(hints)).sweep
        (tmp_path / "before").touch()
        assert await anext(hints) == {str(tmp_path / "before")}
        watch.pause(0.5)
        await anext(hints)
        (tmp_path / "during").touch()
        while not (found := await anext(hints)).sweep:
            assert not found
        (tmp_path / "after").touch()
        assert await anext(hints) == {str(tmp_path / "after")}
        watch.stop()
        assert [found async for found in hints] == []

    asyncio.run(asyncio.wait_for(watch_and_write(), 30))


@pytest.mark.parametrize("seconds", [0.25, 0.5, 1])
@pytest.mark.parametrize("start", [1000, 1000.0004, 1000.2496, 1000.7])
def test_a_job_wakes_once_in_each_tick_although_timers_round_down(monkeypatch, seconds, start):
    clock = SimpleNamespace(now=start)

    async def sleep_like_uvloop(delay):
        clock.now += math.floor(delay * 1000) / 1000 - 0.0005

    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(watch, "asyncio", SimpleNamespace(sleep=sleep_like_uvloop))

    async def ticks_woken_in():
        return [await watch.sleep_until_tick(seconds) or int(clock.now // seconds) for _ in range(40)]

    first = int(start // seconds) + 1
    assert asyncio.run(ticks_woken_in()) == list(range(first, first + 40))
