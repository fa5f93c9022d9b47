"""OpenCode's stores are found, read without harm, and followed at a cost that does not grow with their size."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from board.agents.opencode.database import database_store
from board.agents.opencode.spec import SPEC
from board.receivers.snapshot.change_detector import DatabaseChangeDetector
from tests.agents.feeding import story
from tests.agents.opencode.writing import Database, text, tool
from tests.agents.replaying import shown
from tests.receivers.snapshot.following import Following
from tests.support import FIXTURES


@pytest.fixture
def on_connect(monkeypatch):
    """Takes a function, which is given each connection that the board opens to an agent's database."""

    def install(prepare, connect=sqlite3.connect):
        def connecting(target, *arguments, **options):
            connection = connect(target, *arguments, **options)
            if "mode=ro" in str(target):
                prepare(connection)
            return connection

        monkeypatch.setattr(sqlite3, "connect", connecting)

    return install


def test_only_three_tables_are_read_and_nothing_is_written(database, following, on_connect):
    actions = set()
    on_connect(lambda connection: connection.set_authorizer(lambda *action: actions.add(action[:2]) or 0))
    database.start().ask(text("Hello"))
    following.catch_up()
    database.reply(text("Hi."))
    assert following.catch_up().row("ses_1")["outcome"] == "done"
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert "credential" in tables
    assert {name for action, name in actions if action == sqlite3.SQLITE_READ} & tables == {
        "session",
        "message",
        "part",
    }
    reading = {sqlite3.SQLITE_READ, sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION}
    assert {action for action, _ in actions} <= reading


def test_the_writer_is_not_held_up_and_no_file_is_left(database, following):
    database.start().ask(text("Hello"))
    database.execute("PRAGMA busy_timeout = 0")
    database.execute("BEGIN IMMEDIATE")
    database.reply(text("Hi."))
    assert story(shown(following.catch_up(), "ses_1")) == ["prompt: Hello"]
    database.execute("COMMIT")
    assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    database.close()
    before = database.path.read_bytes()
    assert following.catch_up().row("ses_1")["outcome"] == "done"
    assert (list(database.path.parent.iterdir()), database.path.read_bytes()) == ([database.path], before)


def test_a_change_in_place_takes_as_many_steps_beside_2000_sessions_as_beside_20(tmp_path, monkeypatch, on_connect):
    steps, counts = [], []
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)  # so that no full listing falls due
    for size in (20, 2000):
        with closing(Database(tmp_path / f"{size}.db")) as database:
            database.execute("BEGIN")
            for number in range(size):
                database.start(f"ses_{number}").ask(text("Hello"))
            database.reply(tool("bash", {"command": "make"}, "running"), is_complete=False)
            database.execute("COMMIT")
            on_connect(lambda connection: None)
            detector = DatabaseChangeDetector(database_store(str(database.path)))
            assert len(detector.changed_sessions()) == size
            database.rewrite_last_part(tool("bash", {"command": "make"}, "running", metadata={"output": "50%"}))
            assert detector.changed_sessions() == set()
            database.rewrite_last_part(tool("bash", {"command": "make"}, metadata={"exit": 0}))
            steps.clear()
            on_connect(lambda connection: connection.set_progress_handler(lambda: steps.append(1), 1))
            assert detector.changed_sessions() == {database.session}
            counts.append(len(steps))
    assert 0 < counts[1] <= counts[0] * 1.01


def test_the_variables_and_a_channel_choose_the_databases(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("OPENCODE_DB", "work/mine.sqlite")
    for number, name in enumerate(["opencode.db", "opencode-dev.db", "work/mine.sqlite", "other.db"]):
        with closing(Database(tmp_path / "data/opencode" / name)) as database:
            database.start(f"ses_{number}").ask(text("Hello"))
    with closing(Following(SPEC, engine)) as following:
        assert following.catch_up().rows().keys() == {"ses_0", "ses_1", "ses_2"}


def test_a_damaged_row_is_reported_and_hides_nothing_else(database, following):
    database.start().ask(text("Hello"))
    database.reply(text("Hi."), text("Lost."))
    database.execute("""UPDATE part SET data = '{"type":' WHERE data LIKE '%Lost%'""")
    assert story(shown(following.catch_up(), "ses_1")) == ["prompt: Hello", "message: Hi.", "idle: Finished its turn"]
    [reason] = following.failure_reasons()
    assert "damaged" in reason


def test_a_half_written_file_is_read_once_it_is_whole(user_home, following):
    shutil.copytree(FIXTURES / "opencode/json-1.1/home", user_home, dirs_exist_ok=True)
    part = next(path for path in user_home.rglob("prt_*.json") if '"Fixed."' in path.read_text())
    whole = part.read_text()
    part.write_text(whole[:20])

    def replies(engine):
        return {event["detail"] for row in engine.rows() for event in engine.events(row) if event["kind"] == "message"}

    assert replies(following.catch_up()) == {"Looking.", "One file."}
    assert [failure.is_temporary for failure in following.receiver.failures] == [True]
    part.write_text(whole)
    assert replies(following.restart().catch_up()) == {"Looking.", "One file.", "Fixed."}
