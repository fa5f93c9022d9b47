"""Outcomes in the commands and on the pages, and what `board ls` says with the daemon down."""

import json
import re

import pytest

from board.client import Client


def test_outcomes_are_shown_and_a_stale_status_is_marked(board):
    board.cli("run", "--name", "Ivo", "--", "sh", "-c", "exit 3")
    board.cli("run", "--name", "Kit", "--", "sh", "-c", "kill -9 $$")
    board.post("fine", kind="report", name="Reed")
    with Client(board.url, home=board.home) as client, pytest.raises(KeyboardInterrupt), client.session(name="Wren"):
        raise KeyboardInterrupt
    outcomes = {"Ivo": "failed", "Wren": "interrupted", "Kit": "died", "Reed": "done"}
    assert {row["agentName"]: row["outcome"] for row in board.rows().values()} == outcomes
    for page in ("/", "/history"):
        html = board.http.get(page).text
        assert sorted(re.findall(r'class="status (\w+)"', html)) == sorted(outcomes.values())
    assert list(board.rows(outcome="done", since="1h", until="this-month")) == ["fine"]
    for name, hint in (("outcome", "interrupted"), ("since", "last-week")):
        assert hint in board.http.get(f"/api/sessions?{name}=soon").json()["detail"]

    board.stop()
    board.cli("run", "true")  # its report goes to the spool
    listed = board.cli("ls", "--outcome", "done")
    assert re.match(r"fine +idle\? +Reed .* done ", listed.stdout.splitlines()[1])
    assert "the spool is unread" in listed.stderr
    assert json.loads(board.cli("ls", "--json").stdout)["unread"] == 1
