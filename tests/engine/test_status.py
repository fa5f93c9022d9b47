import pytest

from board.model.status import Presence, StatusInfo
from tests.inprocess import RESTARTS

MINUTE = 60
CALL = {"id": "call", "kind": "command", "summary": "make", "facts": {"pending": True}}
WAIT_FOR_CALL = {"kind": "wait", "facts": {"call": "call"}}


def kinds(*names):
    return [{"kind": name} for name in names]


@pytest.mark.parametrize(
    ("events", "silence", "status"),
    [
        *[(kinds("edit", kind), 0, "idle") for kind in ("session", "idle", "report", "error")],
        *[(kinds("idle", kind), 0, "working") for kind in ("prompt", "message", "edit", "anything")],
        (kinds("wait"), 0, "waiting"),
        (kinds("wait", "usage"), 0, "waiting"),
        (kinds("wait", "read"), 0, "working"),
        (kinds("end", "usage"), 0, "ended"),
        (kinds("end", "prompt"), 0, "working"),
        (kinds("edit"), 14 * MINUTE, "working"),
        (kinds("edit"), 15 * MINUTE, "quiet"),
        (kinds("idle"), 15 * MINUTE, "quiet"),
        (kinds("wait"), 23 * 60 * MINUTE, "waiting"),
        (kinds("wait"), 24 * 60 * MINUTE, "quiet"),
        (kinds("end"), 48 * 60 * MINUTE, "ended"),
        ([CALL, WAIT_FOR_CALL, {"kind": "message"}], 0, "waiting"),
        ([CALL, WAIT_FOR_CALL, {"id": "call", "ok": True}], 0, "working"),
        ([CALL, WAIT_FOR_CALL, {"id": "call", "facts": {"started": 1}}], 0, "working"),
        ([CALL, WAIT_FOR_CALL, {"kind": "idle"}], 0, "idle"),
        ([{"kind": "idle", "facts": {"background": 1}}], 0, "working"),
    ],
)
def test_status_follows_from_the_log_and_the_clock(engine, events, silence, status):
    for event in events:
        engine.post(**event)
    engine.now += silence
    assert engine.row()["status"] == status
    assert [engine.restart(how).row()["status"] for how in RESTARTS] == [status] * 3


def test_usage_does_not_keep_a_session_from_going_quiet(engine):
    engine.post()
    engine.now += 20 * MINUTE
    engine.post(kind="usage")
    assert engine.row()["status"] == "quiet"


def test_a_call_with_no_result_is_the_live_line(engine):
    engine.post(**CALL)
    assert engine.row()["running"] == "make"
    engine.post(id="call", ok=False)
    assert engine.row()["running"] is None


def test_a_parent_works_while_any_subagent_does(engine):
    engine.post("grandchild", parent="child", name="G")
    engine.post("child", parent="s", name="C", kind="idle")
    engine.post(kind="idle")
    assert engine.restart().row()["status"] == "working"
    engine.post("grandchild", kind="end")
    assert engine.row()["status"] == "idle"


def test_a_loop_of_parents_does_no_harm(engine):
    engine.post("a", parent="b", kind="idle")
    engine.post("b", parent="a", kind="idle")
    engine.post("c", parent="c", kind="idle")
    assert [row["status"] for row in engine.rows().values()] == ["idle"] * 3


def test_a_living_process_is_never_quiet_and_may_say_that_a_wait_is_over(engine):
    engine.post(**CALL)
    engine.post(**WAIT_FOR_CALL)
    session = engine.registry.get("s")
    session.presence = Presence(StatusInfo("working", engine.now - 1))
    assert engine.row()["status"] == "waiting"
    session.presence = Presence(StatusInfo("working", engine.now + 1))
    engine.now += 60 * MINUTE
    assert (engine.row()["status"], engine.row()["running"]) == ("working", "make")
