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
    engine.post(ts=10, kind="prompt", detail="one")
    follow(engine, Mended, 2)
    assert shown(engine) == [(1, "other", "one"), (5, "prompt", "one"), (2, "prompt", "two")]
    assert engine.events()[0]["duration"] == 2.5


def test_what_was_forgotten_stays_forgotten(engine):
    write_notes(note("old", 10, session="gone"), name="gone")
    write_notes(note("old", 10, mended={"text": "old, mended"}), note("resumed", 30, mended={"text": "resumed!"}))
    engine.registry.marks.forgotten.update({name: entry(20, Identity(), None) for name in ("s", "gone")})
    follow(engine)
    follow(engine, Mended, 2)
    assert (list(engine.rows()), shown(engine)) == (["s"], [(1, "prompt", "resumed!")])


def test_a_scrubbed_secret_does_not_come_back(engine):
    write_notes(note("the", 10, fields={"detail": "the word is swordfish, mind"}))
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
