import asyncio
import itertools
import json
import os
import shutil
import signal
import time

import psutil
import pytest

from board.receivers.tail.parser_states import ParserStates
from board.receivers.tail.reader import ReadOffset, read_part
from board.system import watch
from board.system.config import Masking
from tests.agents.feeding import CLAUDE, RECORDINGS, install_transcripts, line, tool_use
from tests.benchmarks.corpus import make_corpus
from tests.support import eventually, json_lines


def prompts(*texts, session="s"):
    now = int(time.time())
    return json_lines(*(line("user", text, now + n, uuid=text, sessionId=session) for n, text in enumerate(texts)))


def summaries(board):
    return [event["summary"] for event in board.events("s")]


def test_history_shows_at_the_start_and_outlives_the_agents_copy(daemon):
    install_transcripts("interactive", daemon.user_home)
    claude = daemon.user_home / ".claude"
    untouched = {path: path.stat().st_mtime_ns for path in claude.rglob("*")}
    rows, usage = daemon.start().rows(), daemon.get("/api/usage")
    expected = json.loads((RECORDINGS / "interactive/expected.json").read_text())["usage"]
    assert {row["key"]: row["output"] for row in usage["rows"]} == {key: it["output"] for key, it in expected.items()}
    assert f"Following Claude Code in {claude}/projects" in daemon.output()
    assert "Copying 3 transcripts" in daemon.output()
    assert daemon.restart().output().count("Copying") == 1
    assert {path: path.stat().st_mtime_ns for path in claude.rglob("*")} == untouched
    daemon.stop()
    shutil.rmtree(claude)
    shutil.rmtree(daemon.home / "cache")
    assert (daemon.start().rows(), daemon.get("/api/usage")) == (rows, usage)


def test_a_transcript_is_followed_whatever_happens_to_it(daemon):
    daemon.env["CLAUDE_CONFIG_DIR"] = str(daemon.user_home / "elsewhere")
    path = daemon.start().user_home / "elsewhere/projects/shop/s.jsonl"
    path.parent.mkdir(parents=True)
    whole = prompts("one", "two", "three", "four", "five").splitlines(keepends=True)
    path.write_text(whole[0] + whole[1][:30])
    eventually(lambda: summaries(daemon), ["one"])
    with path.open("a") as file:
        file.write(whole[1][30:])
    eventually(lambda: summaries(daemon), ["one", "two"])
    daemon.stop(signal.SIGKILL)
    path.write_text("".join(whole[:3]))
    assert summaries(daemon.start()) == ["one", "two", "three"]
    path.write_text(whole[3])
    eventually(lambda: summaries(daemon), ["one", "two", "three", "four"])
    moved = path.parent.parent / "new/deeper/s.jsonl"
    moved.parent.mkdir(parents=True)
    moved.write_text("".join(whole) + '{"type": "from-the-future"}\n')
    eventually(lambda: summaries(daemon), ["one", "two", "three", "four", "five"])
    eventually(lambda: "1, unknown line type 'from-the-future'" in daemon.cli("doctor").stdout)


@pytest.mark.fresh_processes
def test_an_import_goes_newest_first_resumes_after_a_kill_and_leaves_no_worker(daemon):
    paths = make_corpus(daemon.user_home / ".claude/projects", sessions=60, lines=100)
    daemon.start(caught_up=False)
    eventually(lambda: len(daemon.rows()) >= 3)
    first = set(daemon.rows())
    workers = psutil.Process(daemon.process.pid).children(recursive=True)
    daemon.stop(signal.SIGKILL)
    newest_first = [path.stem for path in sorted(paths, key=os.path.getmtime, reverse=True)]
    assert first <= set(newest_first[: len(first) + 20])
    eventually(lambda: any(worker.is_running() and worker.status() != "zombie" for worker in workers), False)
    assert [row["status"] for row in daemon.start().rows().values()] == ["quiet"] * 60
    messages = [json.loads(text)["message"] for path in paths for text in path.read_text().splitlines()]
    served = sum(message["usage"]["output_tokens"] for message in messages if "usage" in message)
    assert daemon.get("/api/usage")["total"]["output"] == served


def test_following_can_be_limited_by_age_or_turned_off(daemon):
    folder = daemon.user_home / "linked"
    for made in (folder, daemon.user_home / ".claude/projects"):
        made.mkdir(parents=True)
    (daemon.user_home / ".claude/projects/shop").symlink_to(folder)
    (folder / "loop").symlink_to(folder)
    for session in ("old", "new"):
        (folder / f"{session}.jsonl").write_text(prompts("hi", session=session))
    os.utime(folder / "old.jsonl", (time.time() - 3 * 86400,) * 2)
    for flags, sessions in [
        (["--no-follow"], set()),
        (["--max-age", "2"], {"new"}),
        (["--max-age", "4"], {"old", "new"}),
    ]:
        assert set(daemon.start(*flags).rows()) == sessions
        daemon.stop()


def test_an_append_to_a_long_transcript_is_read_without_the_rest(tmp_path, engine):
    path = make_corpus(tmp_path, sessions=1, lines=3000)[0]
    with path.open("a") as file:
        task = tool_use("t", "Agent", prompt="use postgres://demo:fakepass1@db.test/x")
        file.write(json_lines(line("assistant", task, 1, sessionId=path.stem)))
    whole = read_part(str(path), CLAUDE.files.parser, ReadOffset(), None, Masking(), most_bytes=10**9)
    states = ParserStates(engine.parts, CLAUDE.files.parser, 1)
    states.put(str(path), whole.state, [path.stem])
    engine.run(states.save())
    assert [b"fakepass1" in saved.read_bytes() for saved in engine.home.parser_states.iterdir()] == [False]
    with path.open("a") as file:
        file.write(prompts("new", session=path.stem))
    assert ParserStates(engine.parts, CLAUDE.files.parser, 2).take(str(path)) is None
    restarted = ParserStates(engine.parts, CLAUDE.files.parser, 1)
    part = read_part(str(path), CLAUDE.files.parser, whole.offset, restarted.take(str(path)), Masking())
    assert (part.is_last, part.events[-1]["detail"]) == (True, "new")
    [file] = engine.home.parser_states.iterdir()
    before = file.read_bytes()
    restarted.put(str(path), part.state, [path.stem])
    engine.run(restarted.save())
    assert file.read_bytes() == before  # one new line does not have the whole state written again
    file.write_bytes(file.read_bytes().replace(b"postgres", b"postgret"))
    assert ParserStates(engine.parts, CLAUDE.files.parser, 1).take(str(path)) is None


@pytest.mark.parametrize("error", [OSError("OS file watch limit reached"), RuntimeError("Too many open files")])
def test_at_the_systems_watch_limit_it_polls_and_says_so(tmp_path, monkeypatch, caplog, error):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr("watchfiles._rust_notify.RustNotify", refuse)
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(watch, "POLLED_SWEEP_SECONDS", 0)
    watcher = watch.Watch(tmp_path, recursive=True, step_ms=10)

    async def sweeps():
        count = itertools.count()
        return [hints.sweep async for hints in watcher if next(count) < 3 or watcher.stop()]

    assert asyncio.run(sweeps()) == [True] * 3
    assert (watcher.polling_because, caplog.text.count("is polled")) == (str(error), 1)
