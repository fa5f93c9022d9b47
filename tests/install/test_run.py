"""`board run`: what reaches the command, what comes back, and which rows it leaves."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
import time

import pytest

from board.agents.catalog import AGENTS
from tests.support import BOARD, eventually

NELL = ("run", "--name", "Nell", "--task", "45-fix-cart.md", "--")
POST = shlex.join([*BOARD, "post", "-s", "own", "hello"])


def start(daemon, *command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*BOARD, *NELL, *command], env=daemon.env, cwd=daemon.user_home, **pipes, **options)


def shown(board):
    return [(row["label"], row["status"], row["running"] or row["lastSummary"]) for row in board.rows().values()]


def test_a_silent_command_gets_a_row_and_a_reporting_command_gets_no_extra_row(board):
    with start(board, "sh", "-c", f"read x; {POST}; read x") as run:
        eventually(lambda: [row[:2] for row in shown(board)], [("Nell · #45", "working")])
        print(file=run.stdin, flush=True)
        eventually(lambda: list(board.rows()), ["own"])
        print(file=run.stdin, flush=True)
    assert shown(board) == [("Nell · #45", "working", "hello")]

    done = board.cli("run", "--model", "m", "sh", "-c", "cat; echo $BOARD_MODEL >&2; exit 3", stdin="in")
    assert (done.returncode, done.stdout, done.stderr) == (3, "in", "m\n")
    eventually(lambda: shown(board)[0], ("Agent", "ended", "Exited with code 3"))


def test_with_the_daemon_down(daemon):
    reports = "from board.client import Client; Client().session('own').end()"
    assert daemon.cli(*NELL, sys.executable, "-c", reports).returncode == 0
    missing = daemon.cli(*NELL, "no-such-program")
    assert (missing.returncode, missing.stderr) == (127, "Error: cannot run 'no-such-program': no such command\n")
    assert daemon.cli(*NELL, "/").returncode == 126
    assert [summary for _, _, summary in shown(daemon.start())] == [
        "cannot run '/': Permission denied",
        "cannot run 'no-such-program': no such command",
        "Session ended",
    ]


def test_labels_a_session_that_only_claude_codes_own_file_ties_to_it(board):
    folder = board.user_home / ".claude/sessions"
    folder.mkdir(parents=True)
    with start(board, "sh", "-c", "sh -c 'echo $$; read x'; true") as run:
        for session, pid in (("inside", int(run.stdout.readline())), ("outside", os.getpid())):
            record = {"pid": pid, "sessionId": session, "startedAt": time.time() * 1000}
            (folder / f"{pid}.json").write_text(json.dumps(record))
        eventually(lambda: list(board.rows()), ["inside"])
    eventually(lambda: [row[:2] for row in shown(board)], [("Nell · #45", "ended")])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_command_and_its_death_comes_back(daemon, number):
    script = "trap 'echo usr1' USR1; echo ready; while :; do sleep 0.05; done"
    with start(daemon, "sh", "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal.SIGUSR1)
        assert run.stdout.readline() == "usr1\n"
        run.send_signal(number)
        assert run.wait(20) == -number


def test_job_control_in_a_real_shell(daemon):
    (daemon.user_home / "agent.py").write_text(
        "import os, signal\n"
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'<interrupt>'))\n"
        "print('<terminal>' * os.isatty(0))\n"
        "while (line := input()) != 'quit':\n"
        "    os.kill(os.getpid(), signal.SIGSTOP) if line == 'halt' else print(line.upper())\n"
        "raise SystemExit(7)\n"
    )
    master, terminal = os.openpty()
    screen = ""

    def expect(keys, text):
        nonlocal screen
        seen = len(screen)
        os.write(master, keys.encode())
        while text not in screen[seen:]:
            assert select.select([master], [], [], 20)[0], screen
            screen += os.read(master, 4096).decode()

    options = {"env": daemon.env | {"PS1": "prompt>"}, "cwd": daemon.user_home}
    with (
        open(master),
        subprocess.Popen(["bash", "--norc"], preexec_fn=lambda: os.login_tty(terminal), **options) as bash,
    ):
        try:
            expect(shlex.join([*BOARD, *NELL, sys.executable, "agent.py"]) + "\n", "<terminal>")
            expect("\x03", "^C")
            expect("alive\n", "ALIVE")  # Python delays a signal that comes just before a read until the read returns
            for stop in ("\x1a", "halt\n", "\x1a"):
                expect(stop, "prompt>")
                expect("fg\n", "agent.py")
                expect("back\n", "BACK")
            expect("quit\n", "prompt>")
            expect("echo code=$?\n", "code=7")
        finally:
            os.close(terminal)
            bash.kill()
    assert screen.count("<interrupt>") == 1


@pytest.mark.parametrize(("usage", "expected"), [("--no-daemon", "--no-daemon resume\n"), ("old", "resume\n")])
def test_codex_is_kept_out_of_its_shared_daemon_where_it_can_be(daemon, usage, expected):
    codex = daemon.user_home / "codex"
    codex.write_text(f'#!/bin/sh\n[ "$1" = --help ] && echo {usage} || echo "$@"\n')
    codex.chmod(0o700)
    assert daemon.cli(*NELL, str(codex), "resume").stdout == expected


def test_placeholder_rows_of_one_agent_stay_separate_and_a_killed_runs_expires(engine):
    def post_placeholder(session, **fields):
        engine.post(session, agent="a", source="run", facts={"standIn": {"since": engine.now}}, **fields)

    engine.post("earlier", agent="a", ts=engine.now - 5)
    post_placeholder("one", running=True)
    post_placeholder("two", running=True)
    post_placeholder("two", kind="end")
    post_placeholder("one", running=True)
    assert engine.rows().keys() == {"earlier", "one", "two"}
    engine.now += 61
    engine.ingest.placeholder_rows.expire()
    assert engine.rows().keys() == {"earlier", "two"}


def test_an_agent_that_adjusts_its_command_does_so_where_run_looks():
    modules = {agent.name: agent.adjust_command.__module__ for agent in AGENTS if agent.adjust_command}
    assert modules
    assert modules == {name: f"board.agents.{name}.running" for name in modules}


@pytest.mark.parametrize("module", ["run", "post"])
def test_the_commands_that_scripts_repeat_import_no_parser(module):
    source = f"import sys, board.cli.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"board.agents.catalog", "msgspec", "psutil", "starlette", "httpx2"} & set(loaded)
