"""When a parser's version rises, the files still on disk are read again, and only differences are appended."""

import logging

import pytest

from board.model.cleaning import clean
from board.model.identity import Identity
from board.store.forgotten import entry
from tests.inprocess import RESTARTS
from tests.receivers.notes_agent import First, Mended, follow, note, write_notes

USAGE = {"model": "claude-opus-4-8", "request": "r"}


def shown(engine, session="s"):
    return [(event["seq"], event["kind"], event["detail"]) for event in engine.events(session)]


def test_a_mended_parser_revises_adds_and_removes_and_every_seq_stays(engine, caplog):
    caplog.set_level(logging.INFO)
    write_notes(
        note("<wrapped> typed", 10, mended={"text": "typed"}),
        note("unchanged", 20),
        note("a machine's words", 30, mended={"fields": {"kind": "other"}}),
        note("bookkeeping", 40, mended="nothing"),
        note(
            "costly", 50, fields={"usage": USAGE | {"input": 900}}, mended={"fields": {"usage": USAGE | {"input": 9}}}
        ),
        note("piped", 60, fields={"ok": True}, mended={"fields": {"ok": None, "facts": {"rank": 1, "unset": ["ok"]}}}),
        note("missed", 15, fields={"kind": 0}, mended={"fields": {"kind": "message"}}),
    )
    follow(engine)
    engine.registry.marks.titles.update({"s": "The owner's title"})
    before = engine.log().read_bytes()
    follow(engine, Mended, 1)
    assert engine.log().read_bytes() == before

    follow(engine, Mended, 2)
    after = engine.log().read_bytes()
    assert after.startswith(before) and after[len(before) :].count(b"\n") == 6
    assert "Reading 1 transcript of Notes" in caplog.text
    for how in RESTARTS:
        assert shown(engine.restart(how)) == [
            (1, "prompt", "typed"),
            (11, "message", "missed"),
            (2, "prompt", "unchanged"),
            (3, "other", "a machine's words"),
            (5, "prompt", "costly"),
            (6, "prompt", "piped"),
        ]
        assert "ok" not in engine.events()[-1]
        assert (engine.row()["usage"]["input"], engine.row()["title"]) == (9, "The owner's title")

    caplog.clear()
    follow(engine, Mended, 2)
    assert "Reading" not in caplog.text
    follow(engine, Mended, 3)
    assert engine.log().read_bytes() == after


def test_a_later_parser_can_bring_back_what_an_earlier_one_removed_but_not_what_the_owner_did(engine):
    write_notes(note("one", 10, mended="nothing"), note("two", 20), note("three", 30))
    follow(engine)
    engine.post(id=engine.events()[1]["id"], removed=True)
    follow(engine, Mended, 2)
    assert engine.summaries() == ["three"]
    follow(engine, First, 3)
    assert shown(engine) == [(1, "prompt", "one"), (3, "prompt", "three")]


@pytest.mark.parametrize("kept", [[], [0], [2], [0, 2], [1]])
def test_nothing_is_removed_because_the_file_has_lost_it(engine, kept):
    lines = [note("yes", 10), note("same millisecond", 10), note("yes", 30)]
    write_notes(*lines)
    follow(engine)
    before = engine.log().read_bytes()
    write_notes(*(lines[place] for place in kept))
    follow(engine, Mended, 2)
    assert engine.log().read_bytes() == before


def test_what_a_hook_or_sender_added_stays(engine):
    write_notes(note("one", 10, mended={"fields": {"kind": "other"}}), note("two", 20, mended="nothing"))
    follow(engine)
    one, two = engine.events()
    hooked = [{"id": one["id"], "duration": 2.5}, {"id": two["id"], "facts": {"hook": "h"}}]
    engine.ingest.merge([clean(event | {"session": "s"}, engine.registry.masker) for event in hooked])
    engine.post(ts=10, kind="thinking", detail="one")
    follow(engine, Mended, 2)
    assert shown(engine) == [(1, "other", "one"), (5, "thinking", "one"), (2, "prompt", "two")]
    assert engine.events()[0]["duration"] == 2.5


def test_what_was_forgotten_stays_forgotten(engine):
    write_notes(note("old", 10, session="gone"), name="gone")
    write_notes(note("old", 10, mended={"text": "old, mended"}), note("resumed", 30, mended={"text": "resumed!"}))
    engine.registry.marks.forgotten.update({name: entry(20, Identity(), None) for name in ("s", "gone")})
    follow(engine)
    follow(engine, Mended, 2)
    assert (list(engine.rows()), shown(engine)) == (["s"], [(1, "prompt", "resumed!")])


def test_a_scrubbed_secret_does_not_come_back(engine):
    facts = {"rank": 1, "input": '{"word": "swordfish"}', "plan": [{"text": "use swordfish", "state": "done"}]}
    write_notes(note("the", 10, fields={"detail": "the word is swordfish, mind", "facts": facts}))
    follow(engine)
    engine.log().write_text(engine.log().read_text().replace("swordfish", "[masked]"))
    follow(engine, Mended, 2)
    assert "swordfish" not in engine.log().read_text()


def test_a_run_that_is_killed_before_its_sync_reads_the_file_again(engine):
    write_notes(note("one", 10, mended={"text": "uno"}))
    follow(engine)
    offsets = engine.home.state / "transcripts.jsonl"
    unsynced = offsets.read_bytes()
    follow(engine, Mended, 2)
    after = engine.log().read_bytes()
    offsets.write_bytes(unsynced)
    follow(engine, Mended, 2)
    assert (engine.log().read_bytes(), shown(engine)) == (after, [(1, "prompt", "uno")])


def test_a_turn_that_has_lost_lines_is_not_revised_and_the_others_are(engine):
    def reply(ts, output, **more):
        return note("reply", ts, fields={"kind": "message", "usage": {"output": output, "request": f"r{ts}"}}, **more)

    first = [note("one", 10), reply(11, 500, mended={"fields": {"usage": {"output": 5, "request": "r11"}}})]
    write_notes(*first, note("two", 20), reply(21, 800), note("the rest", 22, fields={"kind": "message"}))
    follow(engine)
    write_notes(*first, note("two", 20), reply(21, 1))
    follow(engine, Mended, 2)
    assert (engine.row()["count"], engine.row()["usage"]["output"]) == (5, 805)


def test_usage_that_is_no_longer_given_goes_only_if_the_file_still_names_its_request(engine):
    def line(ts, **fields):
        return note("reply", ts, fields=fields, mended={"fields": {"usage": None}})

    write_notes(line(10, usage={"output": 5, "request": "miscounted"}), line(20, usage={"output": 7, "request": "cut"}))
    follow(engine)
    write_notes(line(10, usage={"output": 5, "request": "miscounted"}), line(20))
    follow(engine, Mended, 2)
    assert engine.restart("without cache").row()["usage"]["output"] == 7


PERSON, AGENT, NEITHER = {"origin": "person"}, {"agent": "headless"}, {"origin": None, "agent": None}


@pytest.mark.parametrize(
    ("before", "after", "label"),
    [(PERSON, {}, "Session · s"), (PERSON, AGENT, "Agent"), (AGENT, PERSON, "You · s"), (AGENT, {}, "Session · s")],
)
def test_a_label_that_the_parser_got_wrong_is_mended(engine, before, after, label):
    write_notes(*(note("hi", ts, fields=before | {"model": "m"}, mended={"fields": NEITHER | after}) for ts in (1, 2)))
    follow(engine)
    follow(engine, Mended, 2)
    for how in RESTARTS:
        assert (engine.restart(how).row()["label"], engine.row()["chip"]) == (label, "m")


@pytest.mark.parametrize("why", ["a sender said so too", "the line that said so is lost"])
def test_a_label_stays_where_the_parser_cannot_know_better(engine, why):
    lines = [note("one", 1, fields=PERSON, mended={"fields": NEITHER}), note("two", 2, fields=PERSON)]
    write_notes(*lines)
    follow(engine)
    if why == "a sender said so too":
        engine.post(origin="person")
    write_notes(*[lines[0]] * (why == "a sender said so too"), note("two", 2))
    follow(engine, Mended, 2)
    assert engine.row()["label"] == "You · s"
