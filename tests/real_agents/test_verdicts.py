"""Piped and background runs of real tests, through each real CLI, get the verdict that the tests deserve."""

import json
import shlex
import sys
from contextlib import closing

import pytest

from tests.real_agents.checks import expect_row
from tests.real_agents.codex import Codex
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler

PYTEST = f"{shlex.quote(sys.executable)} -B -m pytest -q -p no:cacheprovider"
PIPED = {"failed": f"{PYTEST} 2>&1 | tail -5", "passed": f"{PYTEST} -k one 2>&1 | tail -5"}


@pytest.fixture(autouse=True)
def one_failing_test(project):
    tests = "import time\ndef test_one():\n    time.sleep(2)\ndef test_two():\n    assert 1 == 2\n"
    (project / "test_cart.py").write_text(tests)


def test_claude(claude, model, board):
    claude.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": ["Bash"]}}))
    claude.connect(board.url, board.home)
    for verdict, command in PIPED.items():
        model.script = {"Test it": [Reply(calls=[("Bash", {"command": command})]), Reply("Ran.")]}
        expect_row(board, claude.headless("Test it").session, status="ended", tests=verdict)

    gated = f"until [ -e go ]; do sleep 0.1; done; {PYTEST}"
    launch = Reply(calls=[("Bash", {"command": gated, "run_in_background": True})])
    model.script = {"Start it": [launch, Reply("Started."), Reply("It has ended.")]}
    terminal = claude.terminal()
    terminal.submit("Start it")
    terminal.wait_for("Started.")
    expect_row(board, terminal.session, tests="unknown")
    (claude.project / "go").touch()
    terminal.wait_for("It has ended.")
    expect_row(board, terminal.session, tests="failed")


@pytest.mark.parametrize("api", [ResponsesHandler])
def test_codex(user_home, project, model, board):
    def run(codex, *lines):
        model.script = {"Test it": [Reply(calls=[("exec", "\n".join(lines))]), Reply("Ran.")]}
        return codex.headless("Test it")

    def start(command, wait):
        return f"const r = await tools.exec_command({json.dumps({'cmd': command, 'yield_time_ms': wait})}); text(r);"

    with closing(Codex("codex", "gpt-6.3-astra", user_home, project, model.url)) as codex:
        codex.connect(board.url, board.home)
        codex.trust_hooks()
        for verdict, command in PIPED.items():
            expect_row(board, run(codex, start(command, 30000)), status="ended", tests=verdict)
        poll = 'text(await tools.write_stdin({session_id: r.session_id, chars: "", yield_time_ms: 30000}));'
        expect_row(board, run(codex, start(PYTEST, 250), poll), status="ended", tests="failed")
        expect_row(board, run(codex, start(f"sleep 60; {PYTEST}", 250)), status="ended", tests="unknown")


@pytest.mark.parametrize("api", [GenerateHandler])
def test_gemini(user_home, project, model, board):
    runs = {verdict: {"command": command} for verdict, command in PIPED.items()}
    runs["unknown"] = {"command": PYTEST, "is_background": True}
    with closing(Gemini("gemini", user_home, project, model.url)) as gemini:
        gemini.connect(board.url, board.home)
        for verdict, arguments in runs.items():
            model.script = {"Test it": [Reply(calls=[("run_shell_command", arguments)]), Reply("Ran.")]}
            expect_row(board, gemini.headless("Test it"), status="ended", tests=verdict)
