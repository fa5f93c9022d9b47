"""A program that drives the scripted agent over HTTP, and the configuration that names that agent."""

import contextlib
import json
import sys
from pathlib import Path

import psutil

from board.store.tokens import Tokens
from tests.support import bearer, eventually

AGENT = [sys.executable, "-S", str(Path(__file__).with_name("agent.py"))]
FLAVOURS = {
    "forgetful": "--no-load",
    "stubborn": "--stubborn",
    "plain": "--no-models",
    "chatty": "--banner",
    "slow": "--gated",
}
RUN_TESTS = {"toolCallId": "c1", "title": "Run tests", "kind": "execute", "rawInput": {"command": "pytest -q"}}


def agent_table(name, command, permissions="ask"):
    return f'[agents.{name}]\ncommand = {json.dumps(command)}\npermissions = "{permissions}"\n'


def configure(daemon, more=""):
    """The default agent is the scripted one."""
    flavours = [agent_table(name, [*AGENT, flag]) for name, flag in FLAVOURS.items()]
    (daemon.home / "config.toml").write_text("".join([agent_table("claude", AGENT), *flavours, more]))
    return daemon


def script(*steps):
    return json.dumps(steps)


def text_of(turn):
    return "".join(event["content"] for event in turn["events"] if event["type"] == "text")


def release(board, name):
    (board.user_home / "agent").mkdir(exist_ok=True)
    (board.user_home / "agent" / name).touch()


def kinds(board, session):
    return [event["kind"] for event in board.events(session) if event["kind"] != "usage"]


def question_on(board):
    eventually(lambda: len(board.get("/api/approvals")["approvals"]), 1, seconds=60)
    return board.get("/api/approvals")["approvals"][0]


def answer(board, question, decision):
    reply = board.http.post(f"/api/approvals/{question['id']}", json={"decision": decision}, headers=board.owner())
    assert reply.status_code == 200, reply.text


def living(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(lives, processes))


class App:
    def __init__(self, board, name="shop-ci"):
        self.board = board
        self.token = Tokens(board.home / "state").create(name, ["run"])

    def send(self, method, path, body=None, **options):
        return self.board.http.request(method, path, json=body, headers=bearer(self.token), **options)

    def call(self, method, path, body=None, **options):
        reply = self.send(method, path, body, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refused(self, method, path, body=None, **options):
        reply = self.send(method, path, body, **options)
        assert reply.json()["ok"] is False
        return reply.status_code, reply.json()["detail"]

    def create(self, **body):
        return self.call("POST", "/sessions", body, timeout=120)["session_id"]

    def turn(self, session, prompt, **body):
        return self.call("POST", f"/sessions/{session}/turn", {"prompt": prompt} | body, timeout=120)

    def failed_turn(self, session, prompt, **body):
        return self.refused("POST", f"/sessions/{session}/turn", {"prompt": prompt} | body)

    def describe(self, session, **body):
        return json.loads(text_of(self.turn(session, script(["describe"]), **body)))

    def upload(self, name="notes.txt", content=b"buy milk"):
        return self.call("POST", "/files", files={"file": (name, content)})["file_token"]
