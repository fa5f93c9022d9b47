"""Each agent's `launch.py`: what the installed hook reports about the process that ran it, here a shell script."""

import os
import pty
import subprocess
import sys
from urllib.parse import parse_qsl

import pytest

from board.install.connect.agent_cli import CLIS
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

NELL = {"BOARD_AGENT_NAME": "Nell", "BOARD_TASK": "45-cart.md", "TMUX_PANE": "%1"}
SERVER = ("app-server", "--listen", "unix://")
SET_FOR_COMMANDS = {
    "claude": {"CLAUDECODE": "1", "CLAUDE_CODE_ENTRYPOINT": "claude-vscode", "CLAUDE_CODE_CHILD_SESSION": "1"},
    "cline": {"CLINE_CONNECTOR_CLI_LAUNCH": "{}"},
    "codex": {"CODEX_THREAD_ID": "1"},
    "copilot": {"COPILOT_AGENT_SESSION_ID": "1"},
    "gemini": {"GEMINI_CLI": "1"},
    "hermes": {"HERMES_SESSION_ID": "1"},
    "opencode": {"OPENCODE": "1"},
    "pi": {"PI_CODING_AGENT": "true"},
    "qwen": {"QWEN_CODE": "1"},
}


@pytest.fixture
def context_of(tmp_path):
    copy = HookCopy(Home(tmp_path / "board"))
    copy.install("http://127.0.0.1:0")

    def run(cli, *arguments, terminal=False, through="", **variables):
        """Returns the hook's context. `through` is a shell line by which the agent starts a second agent, `inner`."""
        (tmp_path / "inner").write_text('echo {} | /bin/sh -c "$HOOK"\ntrue\n')
        # The hook reads the words after the program's name, so the script is named after the first argument.
        script, *rest = arguments if cli != "gemini" else ("gemini.js", *arguments)
        (tmp_path / script).write_text(f"{through}\ntrue\n" if through else (tmp_path / "inner").read_text())
        ours, theirs = pty.openpty()
        stream = theirs if terminal else subprocess.DEVNULL
        environment = os.environ | variables | {"HOOK": copy.command(cli)}
        subprocess.run(
            ["/bin/sh", script, *rest], cwd=tmp_path, env=environment, stdin=stream, stdout=stream, check=True
        )
        os.close(ours)
        os.close(theirs)
        [delivery] = copy.home.spool.glob("*.hook")
        header = delivery.read_text().splitlines()[0]
        delivery.unlink()
        return dict(parse_qsl(header.split(" ")[2]))

    return run


def test_codex_s_shared_server_passes_on_no_label(context_of):
    assert context_of("codex", *SERVER, terminal=True, **NELL).keys() == {"at", "host"}


@pytest.mark.parametrize(("command", "entrypoint"), [("exec", "headless"), ("app-server", None), ("resume", None)])
def test_a_codex_process_of_the_runs_own_keeps_its_labels(context_of, command, entrypoint):
    context = context_of("codex", command, **NELL, CLAUDE_CODE_ENTRYPOINT="cli")
    assert (context["name"], context.get("entrypoint"), "pid" in context) == ("Nell", entrypoint, True)


def test_an_agent_started_through_the_shared_server_keeps_only_labels_of_its_own(context_of):
    context = context_of("claude", *SERVER, through="CODEX_THREAD_ID=1 BOARD_TASK=7-own.md /bin/sh inner", **NELL)
    assert (context.get("name"), context.get("pane"), context["task"]) == (None, None, "7-own.md")


@pytest.mark.parametrize(
    ("arguments", "terminal", "entrypoint"),
    [
        (("-m", "gemini-2.5-pro", "--yolo"), True, "terminal"),
        (("-p", "Hello"), True, "headless"),
        (("--prompt=Hello",), True, "headless"),
        (("--yolo", "Hello"), True, None),
        ((), False, "headless"),
    ],
)
def test_how_gemini_was_opened(context_of, arguments, terminal, entrypoint):
    assert context_of("gemini", *arguments, terminal=terminal).get("entrypoint") == entrypoint


@pytest.mark.parametrize("inner", CLIS)
def test_a_terminal_that_any_agent_opened_is_nested(context_of, inner):
    assert "nested" not in context_of(inner, "start", terminal=True)
    for outer, variables in SET_FOR_COMMANDS.items():
        assert context_of(inner, "start", terminal=True, **variables).get("nested") == "1", outer


def test_an_editors_terminal_and_its_own_claude_are_not_nested(context_of):
    assert "nested" not in context_of("claude", "start", terminal=True, CLAUDECODE="1")
    assert "nested" not in context_of("claude", "start", CLAUDE_CODE_ENTRYPOINT="claude-vscode")


def test_another_agents_marker_counts_where_only_the_hooks_own_variables_show_it(context_of):
    """As on macOS, where the hook cannot read what its parent started with."""
    for marker, nested in (("OPENCODE", "1"), ("QWEN_CODE", None)):
        assert context_of("qwen", "start", through=f'echo {{}} | {marker}=1 /bin/sh -c "$HOOK"').get("nested") == nested


def test_a_shared_server_that_an_agent_started_makes_no_session_nested(context_of):
    assert "nested" not in context_of("codex", *SERVER, OPENCODE="1")
