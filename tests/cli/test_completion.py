"""Tab completion, and the list of commands in `board --help`."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from board.cli.main import COMMANDS, main


def offered(line):
    *words, start = line.split(" ")
    return [item.value for item in ShellComplete(main, {}, "board", "_BOARD_COMPLETE").get_completions(words, start)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", list(COMMANDS)),
        ("se", ["serve", "service", "search"]),
        ("--v", ["--version"]),
        ("--port 1 --no-f", ["--no-follow"]),
        ("team to", ["token", "tokens"]),
        ("connect co", ["codex", "copilot"]),
        ("forward --share ", ["all", "numbers"]),
        ("ls --status w", ["waiting", "working"]),
        ("ls --outcome d", ["done", "died"]),
        ("post --kind te", ["test"]),
        ("usage --by d", ["day"]),
        ("report --by b", ["branch"]),
        ("nonsense --j", []),
    ],
)
def test_commands_options_and_choices_are_completed(line, expected):
    assert offered(line) == expected


def test_sessions_and_their_values_come_from_the_daemon_unless_they_need_quotes(daemon, monkeypatch):
    board = daemon.start("--require-token")
    board.http.headers.update(board.owner())
    board.post("cart-1", name="Nell", cwd="/srv/shop", branch="fix/cart")
    board.post("cart-$(reboot)", name="Ned; reboot", branch="-rf")
    board.cli("tag", "cart-1", "release")
    monkeypatch.delenv("BOARD_URL")
    for command in ("show", "tail", "jump", "tag", "export", "forget"):
        assert offered(f"{command} ca") == ["cart-1"]
    assert offered("ls --agent ") == ["Nell", "You"]
    assert offered("search --project ") == ["shop"]
    assert offered("report --branch ") == ["fix/cart"]
    assert offered("tag cart-1 r") == ["release"]
    assert offered(f"show --home {board.user_home}/other ") == []


def test_a_daemon_that_is_down_or_silent_gives_no_suggestion_and_no_message(user_home, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for address in (f"http://127.0.0.1:{silent.getsockname()[1]}", "http://127.0.0.1:0", "nonsense"):
            monkeypatch.setenv("BOARD_URL", address)
            assert offered("show ") == []
    monkeypatch.delenv("BOARD_URL")
    assert offered("ls --agent ") == ["You"]
    assert (*capsys.readouterr(), list(user_home.iterdir())) == ("", "", [])


SHELL_SCRIPTS = {
    "bash": 'eval "$(board completion bash)"; COMP_WORDS=(board ju) COMP_CWORD=1; _board_completion board; '
    'COMP_WORDS=(board ls --status = wa) COMP_CWORD=4; _board_completion board; printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": "compdef() { :; }; _describe() { print -l ${(P)3}; }; compadd() { print -l -- ${(P)5}; }; "
    'eval "$(board completion zsh)"; words=(board ju) CURRENT=2; _board_completion; '
    "words=(board ls --status=wa) CURRENT=3; _board_completion",
    "fish": "board completion fish | source; complete --do-complete 'board ju'; "
    "complete --do-complete 'board ls --status=wa'",
}


@pytest.mark.parametrize("shell", SHELL_SCRIPTS)
def test_the_script_works_in_its_shell(shell, monkeypatch):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    done = subprocess.run([shell, "-c", SHELL_SCRIPTS[shell]], capture_output=True, text=True, timeout=60)
    assert done.stdout.startswith("jump"), done.stderr
    assert done.stdout.splitlines()[1:] == ["waiting" if shell == "bash" else "--status=waiting"]


def test_the_help_groups_every_command_and_imports_none():
    program = (
        "import sys; from board.cli.main import main; main(['--help'], standalone_mode=False); "
        "main.shell_complete(main.make_context('board', [], resilient_parsing=True), ''); "
        "print([name for name in sys.modules if name.startswith('board.cli.')])"
    )
    text = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert text.endswith("['board.cli.main']\n")
    assert "\nLook back:\n  show " in text
    assert re.findall(r"^  ([a-z]+)  +[A-Z].*\.$", text, re.MULTILINE) == list(COMMANDS)
