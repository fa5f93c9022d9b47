"""A transcript that its agent holds open is followed, although the system reports no write to it."""

import json
import os

from board.receivers.tail.polling import RecentFiles
from tests.receivers.notes_agent import note, receiver_for, write_notes


def test_an_unreported_write_to_an_old_transcript_is_read_without_a_sweep(engine):
    path = write_notes(note("one", 10))
    os.utime(path, (1000, 1000))
    receiver = receiver_for(engine)
    engine.run(receiver.catch_up())
    with path.open("a") as file:
        file.write(json.dumps(note("two", 20)) + "\n")
    engine.run(receiver._poll())
    assert engine.summaries() == ["one", "two"]


def test_a_long_history_adds_no_polling():
    recent = RecentFiles()
    recent.note({str(time): time for time in range(15_000)})
    rounds = [recent.due() for _ in range(6)]
    assert all(len(paths) == 50 and "14999" in paths for paths in rounds)
    assert set().union(*rounds) == set(map(str, range(14_750, 15_000)))
    recent.note({"0": 20_000})
    assert recent.due()[0] == "0"
