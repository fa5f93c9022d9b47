"""A store that cannot be read is reported, takes nothing off the board, and is tried again."""

import sqlite3
from contextlib import closing

import pytest

from tests.agents.hermes.stores import assistant, said, user
from tests.support import eventually

WHOLE = ["only saved", "both", "only stored"]


@pytest.fixture
def timeline_and_failures(hermes, following):
    hermes.save("s", user("only saved", 1), user("both", 2))
    hermes.start("s", user("both", 2), assistant("only stored", 3))
    assert said(following.catch_up().events()) == WHOLE
    return lambda: (said(following.catch_up().events()), following.failure_reasons())


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_bytes(b"garbage" * 999), "file is not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "database disk image is malformed"),
        (lambda path: path.write_bytes(b""), "its schema is not one that this board knows: no sessions.id"),
        (lambda path: path.unlink(), "it is not there"),
    ],
)
def test_a_damaged_database(hermes, following, timeline_and_failures, damage, reason, restarts):
    hermes.append("s", assistant("stored meanwhile", 4))
    hermes.close()
    intact = hermes.database.read_bytes()
    damage(hermes.database)
    if restarts:
        following.restart()
    assert timeline_and_failures() == (WHOLE, [reason])
    hermes.save("json", user("needs no database", 5))
    assert said(following.catch_up().events("json")) == ["needs no database"]
    hermes.database.write_bytes(intact)
    assert timeline_and_failures() == ([*WHOLE, "stored meanwhile"], [])


def test_a_locked_database(hermes, following, timeline_and_failures):
    hermes.sql("PRAGMA locking_mode = EXCLUSIVE")
    hermes.append("s", assistant("behind the lock", 4))
    assert timeline_and_failures() == (WHOLE, ["database is locked"])
    hermes.sql("PRAGMA locking_mode = NORMAL")
    hermes.sql("SELECT count(*) FROM sessions")
    eventually(timeline_and_failures, ([*WHOLE, "behind the lock"], []))


def test_it_reads_beside_a_writer_and_leaves_no_lock(hermes, timeline_and_failures):
    hermes.append("s", assistant("committed", 4))
    hermes.insert("messages", session_id="s", **assistant("not yet", 5))
    assert timeline_and_failures() == ([*WHOLE, "committed"], [])
    hermes.close()
    assert sorted(path.name for path in hermes.folder.iterdir()) == ["state.db", "webui"]
    with closing(sqlite3.connect(hermes.database, timeout=0)) as alone:
        assert alone.execute("PRAGMA journal_mode = DELETE").fetchone() == ("delete",)


@pytest.mark.parametrize("text", ['{"session_id": "s", "messages": [{"ro', "", "[]", '{"messages": 3}'])
def test_a_half_written_web_file(hermes, following, timeline_and_failures, text):
    (hermes.web_folder / "s.json").write_text(text)
    timeline, (reason,) = timeline_and_failures()
    assert timeline == WHOLE
    hermes.append("s", assistant("stored meanwhile", 4))
    following.restart()
    assert timeline_and_failures() == ([*WHOLE, "stored meanwhile"], [reason])
    hermes.save("s", user("both", 2))
    assert timeline_and_failures() == (["both", "only stored", "stored meanwhile"], [])


def test_a_session_that_hermes_deletes_stays(hermes, timeline_and_failures):
    hermes.db.executescript("DELETE FROM messages; DELETE FROM sessions")
    (hermes.web_folder / "s.json").unlink()
    assert timeline_and_failures() == (WHOLE, [])


def test_an_old_schema_is_read_as_far_as_it_goes(user_home, following):
    (user_home / ".hermes").mkdir()
    with closing(sqlite3.connect(user_home / ".hermes/state.db")) as db:
        db.executescript("""
            CREATE TABLE sessions (id, source); CREATE TABLE messages (session_id, role, content, timestamp);
            INSERT INTO sessions VALUES ('s', 'cli'), ('../up', 'cli'), (NULL, 'cli');
            INSERT INTO messages VALUES ('s', 'user', 'hi', 5), ('../up', 'user', 'hi', 5);
        """)
    board = following.catch_up()
    assert {session: row["label"] for session, row in board.rows().items()} == {"s": "You · s"}
    assert following.failure_reasons() == ["'../up' cannot be a session's id on the board"]
