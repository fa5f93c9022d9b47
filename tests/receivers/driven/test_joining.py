"""An agent that also keeps records of its own has one row, and its tokens count once."""

import itertools
import json
import shutil

import pytest

from board.model.cleaning import clean
from board.receivers.driven.acp_values import token_totals, tokens_between
from board.receivers.driven.records import Record
from board.receivers.driven.writer import SessionWriter
from tests.inprocess import RESTARTS, Engine
from tests.receivers.driven.driving import AGENT, App, agent_table, configure, kinds, release, script
from tests.support import FIXTURES, eventually

REPORTED = {"inputTokens": 700, "outputTokens": 50, "totalTokens": 750}


def own_records(engine, how, *events):
    getattr(engine.ingest, how)([clean({"session": "own"} | event, engine.registry.masker) for event in events])


def writer_of(engine):
    return SessionWriter(Record("driven", "claude", "app", "hash", 0), engine.parts)


@pytest.mark.parametrize("how", ["merge", "restate"])
def test_every_order_of_arrival_gives_the_same_row(tmp_path, how):
    def report(engine):
        writer_of(engine).write(*writer_of(engine).usage_events({"input": 1000}))

    def record(engine):
        reply = {"id": "r", "ts": engine.now, "kind": "message", "usage": {"input": 7, "model": "real"}}
        own_records(engine, how, {"id": "p", "ts": engine.now, "kind": "prompt", "origin": "person"}, reply)

    def join(engine):
        engine.run(writer_of(engine).join("own", engine.now))

    orders = set(itertools.permutations([join, report, report, record]))
    for number, steps in enumerate(sorted(orders, key=lambda steps: [step.__name__ for step in steps])):
        engine = Engine(tmp_path / str(number))
        writer_of(engine).write({"kind": "prompt", "model": "asked-for", "ts": engine.now - 1})
        for step in (*steps, record, report):
            step(engine)
            engine.restart(RESTARTS[number % 3])
        [row] = engine.rows().values()
        assert (row["id"], row["label"], row["chip"], row["usage"]["input"]) == ("driven", "Agent", "real", 7)
        assert sorted(event["kind"] for event in engine.events("driven")) == ["prompt", "usage"]
        assert len(list(engine.home.sessions.iterdir())) == 2
        engine.close()


def test_what_follows_the_closing_is_kept_whole_and_an_older_session_is_never_taken(engine):
    writer = writer_of(engine)
    writer.write({"kind": "session"})
    engine.post("older", kind="prompt", ts=engine.now - 60)
    engine.run(writer.join("older", engine.now))
    engine.run(writer.join("own", engine.now))
    writer.end("Closed")
    heard = [{"id": "a", "ts": engine.now, "kind": "command"}, {"id": "a", "ok": True}]
    engine.now += 60
    by_hand = {"id": "b", "ts": engine.now, "kind": "command", "summary": "ls", "origin": "person", "agent": "headless"}
    own_records(engine, "merge", *heard, by_hand, {"id": "b", "ok": True})
    own_records(engine, "merge", {"id": "b", "detail": "cart.py"}, {"session": "older", "kind": "edit"})
    assert engine.summaries("driven") == ["session", "Closed", "ls"]
    assert [engine.events("driven")[-1][name] for name in ("ok", "detail")] == [True, "cart.py"]
    assert (engine.row("driven")["agentId"], engine.row("older")["count"]) == ("claude-driven", 2)


def test_an_id_that_was_never_prompted_makes_no_row_and_takes_nothing_away(engine):
    writer = writer_of(engine)
    writer.write({"kind": "session"})
    engine.run(writer.join("unused", engine.now))
    engine.run(writer.join("own", engine.now))
    own_records(engine, "restate", {"id": "totals", "ts": engine.now, "kind": "usage", "usage": {"input": 7}})
    own_records(engine, "restate", {"session": "unused", "id": "totals", "removed": True})
    own_records(engine, "merge", {"session": "unused", "kind": "end"})
    own_records(engine, "merge", {"session": "of the process", "kind": "end", "agent": writer.agent_id})
    assert {row["id"]: row["usage"]["input"] for row in engine.rows().values()} == {"driven": 7}

    for kind in ("prompt", "end"):
        own_records(engine, "merge", {"session": "started by it", "kind": kind, "agent": writer.agent_id})
    assert engine.summaries("started by it") == ["prompt", "end"]


def test_a_recorded_claude_run_joins_the_row_by_hooks_and_transcripts(daemon, meanwhile):
    recording = FIXTURES / "claude/headless-basic/home/.claude/projects"
    own_id = next(recording.glob("*/*.jsonl")).stem
    board = configure(daemon, agent_table("recorded", [*AGENT, f"--id={own_id}", "--gated"])).start()
    app = App(board)

    def hook(name, **payload):
        board.http.post("/hooks/claude", json={"session_id": own_id, "hook_event_name": name} | payload)

    creating = meanwhile(app.create, agent="recorded")
    eventually((board.user_home / f"agent/{own_id}.jsonl").exists)
    hook("SessionStart", source="startup")
    assert own_id in board.rows()
    release(board, "may-start")
    session = creating.result()
    hook("UserPromptSubmit", prompt="hello")
    app.turn(session, script(["say", "hello"], ["finish", {"usage": REPORTED}]))
    app.turn(session, script(["finish", {"usage": {name: 3 * count for name, count in REPORTED.items()}}]))
    hook("SessionEnd")
    assert list(board.rows()) == [session]
    assert board.row(session)["usage"] == {"input": 2100, "output": 150, "cacheRead": 0, "cacheWrite": 0}

    shutil.copytree(recording, board.user_home / ".claude/projects")
    requests = {}
    for path in recording.rglob("*.jsonl"):
        for message in (json.loads(line).get("message", {}) for line in path.read_text().splitlines()):
            if "usage" in message:
                requests[message["id"]] = max(requests.get(message["id"], 0), message["usage"]["output_tokens"])

    def check():
        eventually(lambda: board.get("/api/usage")["total"]["output"], sum(requests.values()))
        assert {row["parent"] for row in board.rows().values()} == {None, session}
        assert (len(board.rows()), board.row(session)["status"]) == (2, "idle")
        assert kinds(board, session) == ["session", "prompt", "message", "idle", "prompt", "idle"]

    check()
    board.stop()
    shutil.rmtree(board.home / "cache")
    (board.home / "state/transcripts.jsonl").unlink()
    board.start()
    check()


def test_reported_tokens_do_not_overlap_whichever_way_they_were_counted():
    apart = {"input": 10, "output": 8, "cacheRead": 90, "cacheWrite": 0}
    cached = {"cachedReadTokens": 90, "totalTokens": 108}
    assert token_totals(cached | {"inputTokens": 10, "outputTokens": 8}) == apart
    assert token_totals(cached | {"inputTokens": 100, "outputTokens": 8, "thoughtTokens": 3}) == apart
    assert token_totals(cached | {"inputTokens": 100, "outputTokens": 5, "thoughtTokens": 3}) == apart
    assert tokens_between(apart | {"input": 11}, apart) == apart
