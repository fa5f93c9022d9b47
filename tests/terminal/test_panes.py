"""A row names its real tmux pane, and a jump goes there, whatever a sender claims."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from board.terminal.errors import TerminalRefusal
from board.terminal.tmux import Server
from tests.support import eventually
from tests.terminal.panes import Agent, Tmux, needs_tmux, refusal

pytestmark = needs_tmux


@pytest.fixture(scope="module")
def board(replying_board):
    return replying_board


def names(agent, session=None):
    pane = agent.board.row(session or agent.id)["tmux"]
    return pane and (pane["session"], pane["window"])


def test_the_longest_wait_is_selected_and_an_attached_client_follows(board, tmux):
    assert "nobody is waiting" in board.cli("jump").stderr
    longest, later = Agent(board, tmux), Agent(board, tmux)
    tmux("split-window", "-t", longest.pane, "cat")
    assert f"attach -t {later.pane}" in board.cli("jump", later.id).stdout
    assert tmux("display", "-p", "-t", "work", "#{pane_id}") == later.pane

    tmux("new-session", "-d", "-s", "other", "cat")
    with closing(Tmux()) as outer:
        outer("new-window", "env", "-u", "TMUX", "tmux", "-S", tmux.socket, "attach", "-t", "other")
        eventually(lambda: tmux("list-clients", "-F", "#{session_name}"), "other")
        assert board.cli("jump").stdout == "Selected work:1 api.\n"
        assert tmux("list-clients", "-F", "#{session_name} #{pane_id}") == f"work {longest.pane}"


def test_names_follow_a_rename_and_a_move_on_each_of_several_servers(board, tmux):
    with closing(Tmux()) as second:
        one, two = Agent(board, tmux), Agent(board, second, in_shell=True)
        board.post("helper", parent=two.id, agent="helper")
        expected = {"socket": second.socket, "session": "work", "window": "api", "windowIndex": 1, "pane": one.pane}
        eventually(lambda: board.row(two.id)["tmux"], expected)
        tmux("rename-window", "-t", one.pane, "<b>caf\u00e9</b>\x1b[31m;")
        second("new-session", "-d", "-s", "moved", "-n", "there", "cat")
        second("join-pane", "-s", two.pane, "-t", "moved:there")
        eventually(lambda: (names(two), names(two, "helper")), (("moved", "there"),) * 2)
        eventually(lambda: names(one)[1].startswith("<b>caf\u00e9</b>"))
        assert "work:1 &lt;b&gt;caf\u00e9" in board.http.get("/").text
        assert two.call("POST", "jump", session="helper").json()["tmux"]["session"] == "moved"


def test_a_claimed_pane_or_an_id_that_a_new_server_reuses_leads_nowhere(board, tmux):
    agent = Agent(board, tmux, source="claude", cwd="/srv/shop")
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, start_new_session=True, env=os.environ | {"TMUX": f"{tmux.socket},{tmux.pid},0"}
    ) as out:
        claims = {
            "no running process is known": {},
            "does not run in a tmux pane": {"process": {"pid": out.pid, "seen": time.time()}},
            "another machine, box": {"host": "box", "process": {"pid": agent.pid, "seen": time.time()}},
            "no running process": {"process": {"pid": agent.pid, "seen": time.time() - 3600}},
        }
        for number, (reason, facts) in enumerate(claims.items()):
            board.post(f"claim-{number}", kind="wait", facts=facts | {"pane": agent.pane})
            for method, route in (("POST", "jump"), ("GET", "screen")):
                detail = refusal(agent.call(method, route, session=f"claim-{number}"))
                assert reason in detail or "has ended" in detail
            assert board.row(f"claim-{number}")["tmux"] is None

    shell = int(tmux("new-window", "-d", "-P", "-F", "#{pane_pid}", "exec sh -i"))
    eventually(lambda: psutil.Process(shell).cmdline(), ["sh", "-i"])
    board.post("a-shell", kind="wait", facts={"process": {"pid": shell, "seen": time.time()}})
    assert "not the agent" in refusal(agent.call("GET", "screen", session="a-shell"))

    mark = agent.screen()["mark"]
    tmux("kill-server")
    eventually(lambda: board.row(agent.id)["status"], "ended")
    tmux.start()
    successor = Agent(board, tmux)
    assert successor.pane == agent.pane
    refusal(agent.keys(mark, key="Enter"))
    assert f"`cd /srv/shop && claude --resume {agent.id}`" in refusal(agent.call("POST", "jump"))
    assert (successor.typed, board.row(agent.id)["tmux"]) == ("", None)


def test_a_server_that_hangs_holds_up_no_other(board, tmux):
    with closing(Tmux()) as hung, ThreadPoolExecutor(8) as pool:
        stuck, agent = Agent(board, hung), Agent(board, tmux)
        mark = stuck.screen()["mark"]
        os.kill(hung.pid, signal.SIGSTOP)
        pending = [pool.submit(stuck.call, "GET", "screen") for _ in range(7)]
        pending.append(pool.submit(stuck.keys, mark, key="Enter"))
        assert agent.keys(key="Enter").status_code == 200
        assert all("does not answer" in refusal(one.result()) for one in pending)
        assert names(stuck) == ("work", "api")
        os.kill(hung.pid, signal.SIGCONT)
        assert stuck.keys(key="2").status_code == 200
        eventually(lambda: stuck.typed, "2")


def test_keys_that_a_hung_server_gets_to_too_late_are_dropped(board, tmux):
    agent, server = Agent(board, tmux), Server(tmux.socket, tmux.pid)
    pane = asyncio.run(server.panes())[agent.pid]
    os.kill(tmux.pid, signal.SIGSTOP)
    with pytest.raises(TerminalRefusal, match="does not answer"):
        asyncio.run(server.press(pane, "1"))
    os.kill(tmux.pid, signal.SIGCONT)
    asyncio.run(server.press(pane, "2"))
    eventually(lambda: agent.typed, "2")


def test_tmux_is_not_run_for_rows_or_while_no_row_has_a_pane(daemon, tmux, tmp_path):
    calls, wrapper = tmp_path / "calls", tmp_path / "tmux"
    wrapper.write_text(f'#!/bin/sh\necho >> "{calls}"\nexec "{shutil.which("tmux")}" "$@"\n')
    wrapper.chmod(0o755)
    daemon.env["PATH"] = f"{tmp_path}{os.pathsep}{daemon.env['PATH']}"
    board = daemon.start("--no-follow")
    board.post("elsewhere", facts={"pane": "%0"})
    assert (board.row("elsewhere")["tmux"], calls.exists()) == (None, False)

    agents = [Agent(board, tmux) for _ in range(3)]
    eventually(lambda: all(map(names, agents)))
    before = len(calls.read_text())
    for _ in range(30):
        board.rows()
    assert len(calls.read_text()) - before < 10
