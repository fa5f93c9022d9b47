"""Noticing a change takes the same work beside many sessions as beside few."""

import sqlite3
import time
from contextlib import closing

from board.agents.hermes.change_detector import ChangeDetector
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
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)  # so that no sweep falls due
    counts = []
    for size in (20, 400):
        with closing(HermesHome(tmp_path / str(size))) as hermes:
            for number in range(size):
                hermes.start(f"s{number}", user("hi", number + 1))
            detector = ChangeDetector(str(hermes.database))
            assert len(detector.look()) == size
            hermes.append("s1", user("more", 999))
            steps.clear()
            assert detector.look() == {"s1"}
            counts.append(len(steps))
    assert 0 < counts[1] <= counts[0] * 1.01
