import asyncio

from board.system.watch import Watch


def test_what_changes_during_a_rest_is_left_to_a_sweep_and_then_notices_go_on(tmp_path):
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
