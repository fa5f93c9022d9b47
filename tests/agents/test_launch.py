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
def test_a_terminal_that_any_other_agent_opened_is_nested(context_of, inner):
    markers = [cli.hooks.marker_variable for name, cli in CLIS.items() if name != inner]
    assert "nested" not in context_of(inner, "start", terminal=True)
    for marker in filter(None, markers):
        assert context_of(inner, "start", terminal=True, **{marker: "1"}).get("nested") == "1", marker
