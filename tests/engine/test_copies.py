"""Copies of one event meet although a hook, a transcript and release 0.1.0 each give it another id."""

import pytest

from board.model.cleaning import clean_batch
from board.model.event_ids import hook_id, transcript_id
from tests.inprocess import RESTARTS


def merge(engine, *events):
    whole = [{"session": "s"} | event for event in events]
    return engine.ingest.merge(clean_batch(whole, engine.registry.masker)).accepted


def from_transcript(ts, nth=1, **fields):
    return {"id": transcript_id("yes", ts, nth), "ts": ts, "kind": "prompt", "facts": {"rank": 1}} | fields


def from_hook(ts, event_id=None):
    return {"id": event_id or hook_id("yes", str(ts)), "ts": ts, "kind": "prompt", "facts": {"hook": str(ts)}}


def times(engine):
    return [(event["seq"], event["ts"]) for event in engine.events()]


@pytest.mark.parametrize("how", RESTARTS)
@pytest.mark.parametrize("hook_ids", [(None, None), ("yes-1", "yes-2")])
def test_a_transcript_meets_the_nearest_hook_and_keeps_finding_it(engine, how, hook_ids):
    merge(engine, from_hook(20.1, hook_ids[0]), from_hook(30.1, hook_ids[1]))
    merge(engine.restart(how), from_transcript(30))
    merge(engine.restart(how), from_transcript(20), from_transcript(40))
    assert times(engine) == [(1, 20), (2, 30), (5, 40)]
    assert merge(engine.restart(how), *map(from_transcript, (20, 30, 40))) == 0
    merge(engine, {"id": transcript_id("yes", 30), "title": "A title"})
    assert [event.get("title") for event in engine.events()] == [None, "A title", None]


def test_hooks_that_were_posted_long_afterwards_meet_in_order(engine):
    merge(engine, from_hook(9000), from_hook(9001))
    merge(engine, from_transcript(10), from_transcript(20))
    assert times(engine) == [(1, 10), (2, 20)]


@pytest.mark.parametrize("how", RESTARTS)
def test_a_counted_id_meets_its_copy_by_time_alone_and_nothing_is_appended(engine, how):
    stored = [from_transcript(ts, id=f"yes-{count}") for count, ts in enumerate([10, 10, 20, 30], 1)]
    merge(engine, *stored, {"id": "yes-4", "removed": True, "facts": {"rank": 1}})
    again = [from_transcript(10), from_transcript(10, 2), from_transcript(20), from_transcript(30)]
    assert merge(engine.restart(how), *again) == 0
    merge(engine, from_transcript(10, 2, detail="second"), from_transcript(10, 3), from_transcript(50))
    assert [(event["seq"], event.get("detail")) for event in engine.events()][:2] == [(1, None), (2, "second")]
    assert [event["ts"] for event in engine.events()] == [10, 10, 10, 20, 50]


def test_an_export_with_counted_ids_doubles_nothing_and_a_senders_ids_stay_apart(engine):
    merge(engine, from_transcript(10))
    engine.post(id="step-1", ts=10)
    exported = [{"session": "s"} | from_transcript(10, id="yes-1"), {"session": "s", "id": "step-2", "ts": 10}]
    engine.ingest.restore("s", None, clean_batch(exported, engine.registry.masker))
    assert [event["id"] for event in engine.events()] == [transcript_id("yes", 10), "step-1", "step-2"]
