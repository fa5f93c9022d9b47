"""With a partial listing, finding a change takes the same work beside many sessions as beside few."""

import sqlite3
import time
from contextlib import closing

from board.agents.hermes.database import database_store
from board.receivers.snapshot.change_detector import DatabaseChangeDetector
from tests.agents.hermes.stores import HermesHome, user


def test_one_new_message_takes_as_many_steps_beside_400_sessions_as_beside_20(tmp_path, monkeypatch):
    steps = []
    connect = sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        if options.get("uri"):
            connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)  # so that no full listing falls due
    counts = []
    for size in (20, 400):
        with closing(HermesHome(tmp_path / str(size))) as hermes:
            for number in range(size):
                hermes.start(f"s{number}", user("hi", number + 1))
            detector = DatabaseChangeDetector(database_store(str(hermes.database)))
            assert len(detector.changed_sessions()) == size
            hermes.append("s1", user("more", 999))
            steps.clear()
            assert detector.changed_sessions() == {"s1"}
            counts.append(len(steps))
    assert 0 < counts[1] <= counts[0] * 1.01
