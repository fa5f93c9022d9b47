"""Agents that fail, and what is left of a session and its processes after a close, an exit and a kill."""

import os
import shutil
import signal
import sys

import psutil
import pytest

from board.store.tokens import Tokens
from tests.receivers.driven.driving import RUN_TESTS, App, agent_table, configure, kinds, living, script, text_of
from tests.support import eventually, json_lines

SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12


def processes_of(app, session):
    """The agent, its watchdog and its children."""
    agent = psutil.Process(app.describe(session)["pid"])

    def is_in_group(process):
        try:
            return os.getpgid(process.pid) == agent.pid
        except ProcessLookupError:
            return False

    return list({*filter(is_in_group, psutil.process_iter()), *agent.children()})


def test_each_failure_is_a_502_that_names_its_cause_and_an_error_on_the_row(daemon):
    python = [sys.executable, "-S", "-c"]
    more = agent_table("missing", ["no-such-agent"]) + agent_table("dying", [*python, "raise SystemExit('no key')"])
    more += agent_table("babbling", [*python, "while True: print('lorem')"])
    more += agent_table("mute", [*python, "import time; time.sleep(120)"])
    board = configure(daemon, more).start("--no-follow")
    app = App(board)

    def check(refusal, session, *words):
        status, detail = refusal
        assert status == 502 and all(word in detail for word in words), detail
        row = board.row(session or next(iter(board.rows())))
        assert (row["lastKind"], row["lastSummary"][1:40], row["running"]) == ("error", detail[1:40], None)
        assert SECRET not in detail

    check(app.refused("POST", "/sessions", {"agent": "missing"}), None, "not installed", "no-such-agent")
    check(app.refused("POST", "/sessions", {"agent": "dying"}), None, "status 1", "no key")
    check(app.refused("POST", "/sessions", {"agent": "babbling"}), None, "not ACP", "lorem")
    check(app.refused("POST", "/run", {"agent": "mute", "prompt": "hi", "timeout_secs": 0.3}), None, "timed out")
    assert app.call("GET", "/sessions")["count"] == 0

    session = app.create(agent="chatty")
    crash = [["update", "tool_call", RUN_TESTS], ["spawn", False], ["write", 2, f"{SECRET} ran out"], ["exit", 3]]
    check(app.failed_turn(session, script(*crash)), session, "status 3", "ran out")
    check(app.failed_turn(session, script(["write", 1, "<html>\n"], ["hang"])), session, "not ACP", "<html>")
    check(app.failed_turn(session, script(["write", 1, "x" * 1024, 34_000], ["hang"])), session, "32 MiB")
    pid = app.describe(session)["pid"]
    check(app.failed_turn(session, script(["refuse", "Sign in first"])), session, "Sign in first")
    check(app.failed_turn(session, script(["finish", {"stopReason": None}])), session, "no stopReason")
    check(app.failed_turn(session, script(["until", "never"]), timeout_secs=0.2), session, "timed out")
    assert app.describe(session)["pid"] == pid
    check(app.failed_turn(session, script(["hang"]), timeout_secs=0.2), session, "timed out")
    assert not psutil.pid_exists(pid)

    pid = app.describe(session)["pid"]
    tripping = script(["refuse", "tripped over the cancel"], ["until", "never"])
    check(app.failed_turn(session, tripping, timeout_secs=1), session, "timed out")
    assert not psutil.pid_exists(pid)

    turn = app.turn(session, script(["write", 2, "noise", 200_000], ["say", "still here"]))
    assert (turn["turn_index"], text_of(turn)) == (4, "still here")
    os.kill(app.describe(session)["pid"], signal.SIGKILL)
    eventually(lambda: board.row(session)["lastSummary"].startswith("The agent chatty was killed by signal 9"))


def test_closing_cancels_the_turn_refuses_the_queue_and_ends_every_process(app, board, meanwhile):
    session = app.create(agent="stubborn")
    app.turn(session, script(["spawn", False], ["spawn", True]))
    processes = processes_of(app, session)
    assert len(processes) == 4
    turn = meanwhile(app.turn, session, script(["say", "half"], ["update", "tool_call", RUN_TESTS], ["until", "never"]))
    eventually(lambda: board.row(session)["running"], "pytest -q")
    queued = meanwhile(app.failed_turn, session, "next")
    closes = [meanwhile(app.call, "DELETE", f"/sessions/{session}") for _ in range(2)]
    assert sorted(len(close.result()) for close in closes) == [1, 2]
    assert (turn.result()["stop_reason"], text_of(turn.result())) == ("cancelled", "half")
    assert queued.result()[0] == 410
    eventually(lambda: living(processes), [])
    assert kinds(board, session)[-4:] == ["message", "test", "idle", "end"]

    starting = meanwhile(app.refused, "POST", "/sessions", {"agent": "slow"})
    eventually(lambda: len(board.rows()), 2)
    board.http.post(f"/ui/s/{next(iter(board.rows()))}/close", headers=board.owner()).raise_for_status()
    assert starting.result()[0] == 410
    assert list((board.home / "work").iterdir()) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["exit", "kill -9"])
def test_no_agent_outlives_the_daemon_and_sessions_go_on_after_it(app, board, meanwhile, how):
    session, forgetful, unused, closed = (app.create(agent=name) for name in ("stubborn", *["forgetful"] * 3))
    app.turn(session, script(["spawn", False]))
    processes = processes_of(app, session) + processes_of(app, forgetful)
    own_id = app.describe(session)["id"]
    app.call("DELETE", f"/sessions/{closed}")
    cut = meanwhile(app.failed_turn, session, script(["update", "tool_call", RUN_TESTS], ["hang"]))
    eventually(lambda: board.row(session)["running"], "pytest -q")
    before = app.call("GET", "/sessions")

    board.stop(how)
    if how == signal.SIGTERM:
        assert cut.result() == (503, "the board is stopping")
    shutil.rmtree(board.home / "cache")
    board.start()
    eventually(lambda: living(processes), [])

    assert app.call("GET", "/sessions") == before
    assert App(board, "other").refused("GET", f"/sessions/{session}")[0] == 404
    assert board.row(session)["lastSummary"] == "The board stopped during this turn"
    assert kinds(board, session).count("error") == 1
    turn = app.turn(session, "again")
    assert (turn["turn_index"], text_of(turn)) == (4, "again")
    assert app.describe(session)["id"] == own_id
    assert "replayed" not in (board.sessions / f"{session}.jsonl").read_text()
    status, detail = app.failed_turn(forgetful, "again")
    assert (status, "cannot resume" in detail) == (502, True)
    assert text_of(app.turn(unused, "first")) == "first"
    assert app.failed_turn(closed, "again")[0] == 410
    assert app.call("DELETE", f"/sessions/{closed}")["already_closed"]


def test_a_session_is_closed_when_idle_or_when_its_token_is_revoked(daemon, meanwhile):
    board = configure(daemon, "[driven]\nidle_minutes = 0.025\n").start("--no-follow")
    app = App(board)
    busy = app.create()
    turn = meanwhile(app.turn, busy, script(["until", "never"]))
    idle = app.create()
    eventually(lambda: board.row(idle)["status"], "ended")
    assert app.call("GET", f"/sessions/{idle}")["closed_at"]
    assert board.row(busy)["status"] == "working"
    Tokens(board.home / "state").revoke("shop-ci")
    assert turn.result()["stop_reason"] == "cancelled"
    eventually(lambda: board.row(busy)["lastSummary"], "Closed, since its token was revoked")
    assert App(board, "shop-ci").call("GET", "/sessions")["count"] == 0


def test_a_turn_after_a_restart_waits_for_its_long_log_and_follows_the_error_of_the_cut_turn(app, board):
    session = app.create()
    began = board.row(session)["last"]
    board.stop(signal.SIGKILL)
    with (board.sessions / f"{session}.jsonl").open("a") as log:
        log.write(json_lines(*[{"ts": began, "kind": "edit", "detail": "word " * 30}] * 15_000))
    board.start(caught_up=False)
    assert text_of(app.turn(session, "again")) == "again"
    last = board.get(f"/api/sessions/{session}/events?limit=20")["events"]
    assert [event["kind"] for event in last if event["kind"] != "usage"][-5:] == [
        "edit",
        "error",
        "prompt",
        "message",
        "idle",
    ]
