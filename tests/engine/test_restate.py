"""`Ingest.restate` makes the log match a database or a rewritten file, which gives each event whole."""

import pytest

from board.model.cleaning import clean_batch
from tests.inprocess import RESTARTS


def restate(engine, *events):
    stated = [{"session": "s", "id": "a"} | event for event in events]
    return engine.ingest.restate(clean_batch(stated, engine.registry.masker)).accepted


def test_an_event_can_go_and_come_back_any_number_of_times(engine):
    event = {"ts": 10, "kind": "message", "detail": "hello"}
    assert restate(engine, {"removed": True}) == 0
    assert engine.row() is None
    for how in RESTARTS:
        assert [restate(engine, event), restate(engine, event)] == [1, 0]
        assert [(shown["seq"], shown["summary"]) for shown in engine.events()] == [(1, "hello")]
        assert [restate(engine, {"removed": True}), restate(engine, {"removed": True})] == [1, 0]
        assert engine.restart(how).events() == []


def test_time_usage_and_model_may_go_back(engine):
    for ts, tokens, model in [(20, 5, "one"), (30, 9, "two"), (20, 5, "one")]:
        restate(engine, {"ts": ts, "origin": "person", "model": model, "usage": {"input": tokens, "model": "m"}})
        row = engine.row()
        assert (row["count"], row["last"], row["usage"]["input"], row["chip"]) == (1, ts, tokens, model)


@pytest.mark.parametrize(
    "more", [{"ok": True}, {"usage": {"input": 5, "model": "m"}}, {"facts": {"pending": True, "outcome": "done"}}]
)
def test_a_field_can_be_taken_away(engine, more):
    call = {"ts": 10, "kind": "tool", "summary": "call", "facts": {"pending": True}}
    for how in RESTARTS:
        restate(engine, call | more)
        assert [restate(engine, call), restate(engine, call)] == [1, 0]
        (shown,) = engine.restart(how).events()
        assert shown == call | {"session": "s", "id": "a", "seq": 1}
        assert engine.row()["usage"]["input"] == 0
    restate(engine, {"removed": True})
    assert engine.events() == []


def test_an_event_that_the_first_release_stored_anew_is_revised_under_its_latest_id(engine):
    call = {"session": "s", "ts": 10, "kind": "tool", "summary": "call"}
    engine.send(call | {"id": "a", "removed": True}, call | {"id": "a~2", "removed": True}, call | {"id": "a~3"})
    assert [restate(engine, call), restate(engine, call | {"ok": True})] == [0, 1]
    assert [(event["id"], event["ok"]) for event in engine.events()] == [("a~3", True)]
