import json

import pytest

from board.model.cleaning import clean
from tests.inprocess import RESTARTS

DAY = 86400


def stored_lines(engine):
    return [json.loads(line) for line in engine.log().read_bytes().splitlines()]


def test_every_line_has_the_four_fields(engine):
    engine.post(id="a", detail="  first line\nsecond", kind="MESSAGE")
    engine.post(id="a", ok=True)
    engine.post()
    assert [(line["ts"], line["session"], line["kind"], line["summary"]) for line in stored_lines(engine)] == [
        (engine.now, "s", "message", "first line second"),
        (engine.now, "s", "message", "first line second"),
        (engine.now, "s", "other", "other"),
    ]


@pytest.mark.parametrize("how", RESTARTS)
def test_any_earlier_version_is_a_duplicate(engine, how):
    versions = [{"summary": "one", "kind": "test", "note": 1}, {"ok": False, "usage": {"input": 1}}, {"ok": True}]
    engine.post(model="m")
    assert [engine.post(id="a", **version) for version in versions] == [(1, 0)] * 3
    engine.post(model="another")
    engine.now += 60
    assert [engine.restart(how).post(id="a", **version) for version in versions] == [(0, 1)] * 3
    assert len(stored_lines(engine)) == 5
    assert engine.events()[1]["ok"] is True


def test_a_revision_replaces_the_fields_it_gives_and_keeps_its_place(engine):
    engine.post(id="a", kind="test", summary="pytest", cmd="pytest", first=1, both=1)
    engine.post(summary="between")
    engine.now += 5
    engine.post(id="a", ok=False, detail="1 failed", both=2)
    assert engine.events()[0] == {
        "seq": 1,
        "ts": engine.now - 5,
        "session": "s",
        "id": "a",
        "kind": "test",
        "summary": "pytest",
        "cmd": "pytest",
        "ok": False,
        "detail": "1 failed",
        "extra": {"first": 1, "both": 2},
    }
    assert engine.row()["count"] == 2


def test_a_summary_that_was_left_to_default_follows_the_detail(engine):
    engine.post(id="a", detail="Half")
    engine.post(id="a", detail="Half and whole")
    assert engine.summaries() == ["Half and whole"]


def test_one_batch_may_hold_several_versions(engine):
    first = {"session": "s", "id": "a", "summary": "one"}
    assert engine.send(first, first, first | {"summary": "two"}, first) == (2, 2)
    assert engine.summaries() == ["two"]


def test_a_removal_undoes_all_that_the_event_did_to_the_row(engine):
    engine.post(kind="wait", summary="may I?", title="Old", ts=engine.now - 5)
    before = engine.row()
    engine.post(id="b", kind="end", title="New", usage={"input": 5, "cost": 1})
    engine.post(id="b", removed=True)
    assert engine.row() == before
    assert len(stored_lines(engine)) == 3
    engine.post(id="b", removed=False)
    assert (engine.row()["status"], engine.row()["cost"], engine.events()[1]["seq"]) == ("ended", 1, 2)


def test_what_arrives_late_takes_its_true_place(engine):
    engine.post(summary="now", kind="wait", title="New")
    engine.post(summary="earlier", kind="edit", title="Old", ts=engine.now - 10)
    row = engine.row()
    assert [(event["seq"], event["summary"]) for event in engine.events()] == [(2, "earlier"), (1, "now")]
    assert (row["status"], row["title"], row["started"], row["last"]) == ("waiting", "New", engine.now - 10, engine.now)


def test_arrival_time_never_runs_backwards(engine):
    engine.post(summary="one")
    engine.restart().now -= 3600
    engine.post(summary="two")
    engine.post(summary="three", ts=engine.now + 2 * DAY)
    assert [(event["summary"], event["ts"]) for event in engine.events()] == [
        (summary, engine.now + 3600) for summary in ("one", "two", "three")
    ]


def test_running_is_a_live_line_and_stores_nothing(engine):
    assert engine.post(summary="npm test", running=True, name="Nell") == (1, 0)
    row = engine.row()
    assert (row["running"], row["status"], row["count"], row["label"]) == ("npm test", "working", 0, "Nell")
    assert list(engine.home.sessions.iterdir()) == []
    engine.post(kind="usage", usage={"input": 1})
    assert engine.row()["running"] == "npm test"
    engine.post(kind="idle")
    assert (engine.row()["running"], engine.row()["status"]) == (None, "idle")


def test_a_late_live_line_does_not_clear_a_wait(engine):
    engine.post(kind="wait")
    engine.post(running=True, ts=engine.now - 60)
    assert engine.row()["status"] == "waiting"


def test_a_session_with_only_a_live_line_is_dropped_after_a_day(engine):
    engine.post(running=True)
    engine.now += DAY + 1
    engine.registry.drop_stale_live_lines()
    assert engine.rows() == {}


@pytest.mark.parametrize("ids", [["a b", "a%20b", "a~b", "é", "x.who", "x"], ["Case", "case", "CASE"], ["語" * 128]])
def test_every_session_gets_a_portable_file_of_its_own(engine, ids):
    engine.send(*({"session": session, "summary": session, "name": session} for session in ids))
    names = [path.name for path in engine.home.sessions.iterdir()]
    assert len({name.lower() for name in names}) == 2 * len(ids)
    assert all(name.isascii() and len(name) <= 255 and " " not in name for name in names)
    for how in RESTARTS:
        engine.restart(how).send(*({"session": session, "summary": session} for session in reversed(ids)))
    assert {session: (row["label"], row["count"]) for session, row in engine.rows().items()} == {
        session: (session, 4) for session in ids
    }


def test_a_copy_of_lower_rank_never_overwrites(engine):
    def merge(rank, **fields):
        event = {"session": "s", "id": "call", "facts": {"rank": rank}, **fields}
        return engine.ingest.merge([clean(event, engine.registry.masker)])

    merge(1, summary="ls", ts=20, detail="short", duration=0.5)
    merge(2, summary="ls", ts=10, detail="the whole output", duration=9)
    assert merge(1, summary="ls", ts=20, detail="short", duration=0.5) == (0, 1)
    merge(0, summary="poor", ts=30, cmd="ls")
    event = engine.events()[0]
    assert [event[name] for name in ("ts", "summary", "detail", "duration", "cmd")] == [
        *(10, "ls", "the whole output", 0.5, "ls")
    ]
