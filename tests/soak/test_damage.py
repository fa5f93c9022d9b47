"""Cut logs, a clock that jumps, and input just past each limit."""

import json
import resource

import psutil
import pytest

from board.store.jsonl import MAX_LINE
from tests.agents.feeding import line
from tests.inprocess import RESTARTS
from tests.support import eventually, json_lines

YEAR = 365 * 86400


def test_a_log_cut_at_any_byte_keeps_every_whole_line(engine, length):
    engine.post(summary="ünï語", name="Nell", usage={"input": 1}, id="a")
    engine.post(summary='two {"ts": 1}', note={"summary": "inner"}, usage={"input": 2})
    engine.post(summary="revised", id="a")
    whole = engine.log().read_bytes()
    first, second = "ünï語", 'two {"ts": 1}'
    by_whole_lines = [([], 0), ([first], 1), ([first, second], 3), (["revised", second], 3)]
    for cut in range(1, len(whole) + 1, length(7, 1)):
        # The cache has seen all of it, as after a power cut.
        engine.log().write_bytes(whole)
        engine.restart().checkpoint()
        engine.log().write_bytes(whole[:cut])
        engine.restart("killed").post(summary="next")
        summaries, tokens = by_whole_lines[whole[: cut + 1].count(b"\n")]
        for how in RESTARTS:
            row = engine.restart(how).row()
            assert (engine.summaries(), row["usage"]["input"], row["label"]) == ([*summaries, "next"], tokens, "Nell")


@pytest.mark.parametrize("jump", [-YEAR, -3600, 3600, YEAR])
def test_after_the_clock_jumps_and_returns_the_order_and_status_hold(engine, jump):
    for kind, step in [("prompt", jump), ("edit", -jump), ("wait", 0)]:
        engine.post(kind=kind)
        engine.now += step
    assert (engine.summaries(), engine.row()["status"]) == (["prompt", "edit", "wait"], "waiting")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.fresh_processes
def test_input_past_each_limit_is_refused_under_a_memory_cap(daemon):
    (daemon.user_home / ".claude/projects").mkdir(parents=True)
    daemon.start()
    cap = psutil.Process(daemon.process.pid).memory_info().data + (400 << 20)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (cap, cap))
    small = b'{"session":"s"}'
    for body, status in [
        (b" " * (32 << 20) + small, 413),
        (b"\n".join([small] * 10_001), 413),
        (b"\n".join([small] * 2_000_000), 413),
        (b"[%s]" % b",".join([small] * 2_000_000), 413),
        (b'{"session":"s","x":%s}' % (b"[" * 64 + b"]" * 64), 422),
        (b'{"session":"s","x":%s}' % (b"[" * (15 << 20) + b"]" * (15 << 20)), 422),
    ]:
        assert daemon.http.post("/api/events", content=iter([body])).status_code == status
    daemon.post("long", "s" * 301, detail="word " * 6_000_000)
    assert len(json.dumps(daemon.events("long"))) < 70_000
    with (daemon.user_home / ".claude/projects/s.jsonl").open("w") as file:
        file.write(json_lines(line("user", "before", 1)))
        file.writelines("x" * (1 << 20) for _ in range(MAX_LINE >> 20))
        file.write("x\n" + json_lines(line("user", "after", 2)))
    eventually(lambda: [event["summary"] for event in daemon.events("s")], ["before", "after"], seconds=60)
