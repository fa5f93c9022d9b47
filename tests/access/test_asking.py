"""The installed hook asks a real daemon, as Claude Code makes it do."""

import json
import os
import signal
import subprocess
import time

import pytest

from board.connect.hook_copy import HookCopy
from board.home import Home
from tests.connect.receiver import Receiver, spooled
from tests.support import eventually

CALL = {"tool_name": "Bash", "tool_input": {"command": "touch made", "description": "Make it"}}


class Agent:
    """Stands in for a terminal session: it runs the hooks, and keeps the status file that Claude Code keeps."""

    def __init__(self, board, session, url=None):
        self.board, self.session, self.hooks = board, session, []
        self.copy = HookCopy(Home(board.home))
        self.copy.install(url or board.url)
        self.status_file = board.user_home / ".claude/sessions/1.json"
        self.status_file.parent.mkdir(parents=True, exist_ok=True)

    def says(self, status):
        now = time.time() * 1000
        record = {"pid": os.getpid(), "sessionId": self.session, "startedAt": now, "statusUpdatedAt": now}
        self.status_file.with_suffix(".new").write_text(json.dumps(record | {"status": status}))
        self.status_file.with_suffix(".new").replace(self.status_file)

    def start_hook(self, command, event, payload, entrypoint="cli"):
        environment = {"PATH": os.environ["PATH"], "CLAUDE_CODE_ENTRYPOINT": entrypoint, "CLAUDE_PID": "0"}
        reading, writing = os.pipe()
        os.write(writing, json.dumps({"session_id": self.session, "hook_event_name": event} | payload).encode())
        os.close(writing)
        options = {"stdin": reading, "stdout": subprocess.PIPE, "start_new_session": True}
        hook = subprocess.Popen(command, shell=True, env=environment, **options)
        os.close(reading)
        return hook

    def fires(self, event, **payload):
        assert printed(self.start_hook(self.copy.command("claude"), event, payload)) is None

    def asks(self, call=CALL, **options):
        self.fires("PreToolUse", tool_use_id=f"call-{len(self.hooks)}", **call)
        self.says("waiting")
        self.hooks.append(self.start_hook(self.copy.asking_command("claude"), "PermissionRequest", call, **options))
        return self.hooks[-1]


def printed(hook):
    output = hook.communicate(timeout=20)[0]
    assert hook.returncode == 0
    return json.loads(output)["hookSpecificOutput"]["decision"] if output else None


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
    agent.fires("Stop")

    with agent.asks() as hook:
        question_on(board)
        os.killpg(hook.pid, signal.SIGTERM)
    eventually(lambda: open_questions(board), [])

    hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": "pwd"}})
    question_on(board)
    board.stop()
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
