import pytest

from tests.inprocess import RESTARTS


def warnings(engine, session="s"):
    return [(warning["kind"], warning["text"]) for warning in engine.row(session)["warnings"]]


def fail(engine, times, **fields):
    for _ in range(times):
        engine.post(**{"kind": "test", "cmd": "pytest", "ok": False} | fields)


@pytest.mark.parametrize(
    "clearing", [{"kind": "test", "cmd": "pytest", "ok": True}, {"kind": "prompt"}, {"kind": "idle"}]
)
def test_one_call_failing_again_and_again(engine, clearing):
    fail(engine, 2)
    engine.post(kind="edit", file="a.py", ok=True)
    fail(engine, 1, cmd="ruff check")
    assert warnings(engine) == []
    fail(engine, 1)
    for how in RESTARTS:
        assert warnings(engine.restart(how)) == [("failing", "The same call failed 3 times in a row: pytest")]
    engine.post(**clearing)
    assert warnings(engine) == []


def test_wording_denials_and_different_calls_raise_nothing(engine):
    fail(engine, 4, ok=True, summary="FAILED: error")
    fail(engine, 4, facts={"outcome": "denied"})
    for number in range(4):
        fail(engine, 1, cmd="x" * 300 + str(number))
    assert warnings(engine) == []


def test_silence_but_not_while_a_subagent_works_or_the_person_is_asked(engine):
    engine.post(kind="edit")
    engine.post("asks", kind="wait")
    engine.now += 299
    assert warnings(engine) == []
    engine.now += 121
    assert warnings(engine) == [("silent", "Working, but silent for 7 minutes.")]
    assert warnings(engine, "asks") == []
    engine.post("sub", parent="s", agent="x")
    assert warnings(engine) == []


@pytest.mark.parametrize("clearing", ["end", "time", "removal"])
def test_two_live_sessions_editing_one_file(engine, clearing):
    engine.post(kind="edit", name="Nell", source="claude", file="/src/shop/cart.py")
    engine.post("t", kind="edit", name="Reed", source="codex", cwd="/src/shop", file="./cart.py", id="1")
    engine.post("t", kind="read", title="Round the totals", branch="vat")
    assert warnings(engine) == [("overlap", "Reed (“Round the totals”, in shop on vat) is also editing cart.py.")]
    assert warnings(engine.restart(), "t") == [("overlap", "Nell is also editing cart.py.")]
    if clearing == "time":
        engine.now += 900
        engine.post(kind="read")
        engine.post("t", kind="read")
    else:
        engine.post("t", **({"kind": "end"} if clearing == "end" else {"id": "1", "removed": True}))
    assert warnings(engine) == warnings(engine, "t") == []


@pytest.mark.parametrize(
    "other",
    [{"parent": "s"}, {"kind": "read"}, {"ok": False}, {"facts": {"host": "far"}}, {"facts": {"pending": True}}],
)
def test_what_is_no_overlap(engine, other):
    engine.post(kind="edit", file="/src/cart.py")
    engine.post("t", **{"kind": "edit", "file": "/src/cart.py"} | other)
    assert warnings(engine) == warnings(engine, "t") == []


def test_the_stream_tells_of_a_warning_that_another_session_caused(board):
    board.post("a", file="/src/cart.py")
    with board.stream("/api/stream") as frames:
        assert next(frames)[2]["warnings"] == []
        board.post("b", file="/src/cart.py")
        row = next(row for _, _, row in frames if row["id"] == "a")
    assert [warning["kind"] for warning in row["warnings"]] == ["overlap"]
