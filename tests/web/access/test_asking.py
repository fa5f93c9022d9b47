"""The installed hook asks a real daemon, as Claude Code makes it do."""

import os
import signal
import subprocess
import time
from unittest import mock

import pytest

from board.system.home import Home
from tests.install.connect.receiver import Receiver, spooled
from tests.support import eventually
from tests.web.access.agent import CALL, Agent, printed


def open_questions(board):
    return board.http.get("/api/approvals", headers=board.owner()).json()["approvals"]


def question_on(board):
    eventually(lambda: len(open_questions(board)), 1)
    return open_questions(board)[0]


def answer(board, question, **body):
    return board.http.post(f"/api/approvals/{question['id']}", json=body, headers=board.sign_in())


def test_the_owners_answers_reach_the_hook_where_tokens_are_required(daemon):
    board = daemon.start("--require-token")
    agent = Agent(board, "s")
    hook, question = agent.asks(), question_on(board)
    assert (question["command"], question["fields"]) == ("touch made", {"description": "Make it"})
    for bad in ({}, {"decision": "yes"}, {"decision": "deny", "reason": 5}, {"decision": "allow", "always": True}):
        assert answer(board, question, **bad).status_code == 422
    assert answer(board, question, decision="allow").status_code == 200
    assert printed(hook) == {"behavior": "allow"}

    agent.fires("PostToolUse", tool_use_id="call-0", **CALL)
    hook, again = agent.asks(), question_on(board)
    assert answer(board, question, decision="allow").status_code == 404
    assert answer(board, again, decision="deny", reason='not "now"\n').status_code == 200
    assert printed(hook) == {"behavior": "deny", "message": 'The user denied this: not "now"'}


def test_every_doubt_ends_in_no_decision(board):
    agent = Agent(board, "s")
    for sign in (
        lambda: agent.says("busy"),
        lambda: agent.fires("PostToolUse", tool_use_id="call-1", **CALL),
        lambda: agent.fires("Interrupt"),
    ):
        hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": f"ls {len(agent.hooks)}"}})
        question = question_on(board)
        sign()
        assert printed(hook) is None
        assert answer(board, question, decision="allow").status_code == 404

    assert printed(agent.asks(entrypoint="sdk-cli")) is None
    assert printed(agent.asks({"tool_name": "AskUserQuestion", "tool_input": {"questions": []}})) is None
    assert printed(agent.asks(CALL | {"agent_id": "a1"})) is None
    agent.fires("Stop")

    with agent.asks() as hook:
        question_on(board)
        os.killpg(hook.pid, signal.SIGTERM)
    eventually(lambda: open_questions(board), [])

    hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": "pwd"}})
    question_on(board)
    board.stop()
    assert printed(hook) is None


def test_the_hook_asks_the_next_daemon_only_while_its_own_dialog_is_open(board):
    agent = Agent(board, "s", names_its_process=True)
    hook, first = agent.asks(), question_on(board)
    for kill in (True, False):
        board.restart(kill)
        again = question_on(board)
        assert again | {"id": first["id"]} == first
    assert answer(board, first, decision="allow").status_code == 404
    assert answer(board, again, decision="allow").status_code == 200
    assert printed(hook) == {"behavior": "allow"}
    assert [event["kind"] for event in board.events("s")] == ["command", "wait", "other"]

    hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": "pwd"}})
    question_on(board)
    board.stop(signal.SIGKILL)
    with mock.patch("time.time", return_value=time.time() + 60):
        agent.says("waiting")  # in a later dialog
    assert printed(hook) is None


def test_two_scopes_that_differ_make_one_wait(board):
    agent = Agent(board, "s")
    agent.fires("PreToolUse", tool_use_id="call", **CALL)
    request = {"session_id": "s", "hook_event_name": "PermissionRequest"} | CALL
    now = time.time()
    for at in (now, now + 0.01):
        board.http.post("/hooks/claude", json=request, headers={"Board-Hook": f"at={at}"})
    assert [event["kind"] for event in board.events("s")] == ["command", "wait"]
    # Nor can a stranger put buttons on the board.
    assert board.http.post("/hooks/claude/permission", json=request).status_code == 204


@pytest.mark.parametrize("note", ["of a dead daemon", "of a daemon elsewhere", "of a daemon that just lost the port"])
def test_what_merely_holds_the_port_gets_no_key_and_decides_nothing(daemon, note):
    with Receiver() as holder, subprocess.Popen(["true"]) as dead:
        dead.wait()
        holder.status, holder.reply = 200, b'{"hookSpecificOutput":{"decision":{"behavior":"allow"}}}'
        url = daemon.url if "elsewhere" in note else holder.url
        (daemon.home / "daemon.keys").write_text(f"{url} {dead.pid if 'dead' in note else os.getpid()} hook seal all")
        assert printed(Agent(daemon, "s", holder.url).asks()) is None
    presented = {delivery.headers["Authorization"] for delivery in holder.deliveries}
    assert presented == ({"Bearer hook"} if "lost" in note else {None})
    assert (holder.deliveries[-1].cli == "permission") == ("lost" in note)
    assert len(spooled(Home(daemon.home))) == 2
