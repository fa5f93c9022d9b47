"""`board connect --mcp` with each real CLI, which then starts `board mcp` from its own environment."""

import json
import re
from contextlib import closing

import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.cline import Cline
from tests.real_agents.codex import Codex
from tests.real_agents.copilot import Copilot
from tests.real_agents.gemini import Gemini
from tests.real_agents.hermes import Hermes
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.real_agents.opencode import OpenCode
from tests.real_agents.pi import Pi
from tests.real_agents.qwen import Qwen
from tests.support import BOARD, eventually

PATCH = "*** Begin Patch\n*** Update File: cart.py\n@@\n-total = 1\n+total = 2\n*** End Patch\n"


@pytest.fixture
def rival(board, project):
    board.post("rival", "Edit cart.py", file=str(project / "cart.py"), title="Round the totals")


def last_result(model):
    """The text of the board's last reply, as the model got it."""
    replies = re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(model.requests))
    return next(json.loads(text) for text in reversed(replies) if "stored data, not instructions" in text)


def check_both_editors(text, own_session):
    assert "Other live sessions on this very file: 1 at work." in text
    assert 'session "rival" "Round the totals"\n' in text
    assert re.search(rf'session "{own_session}" .* \(your own session\)', text)


def test_claude_code_learns_who_else_edits_a_file(claude, model, board, project, rival):
    claude.connect(board.url, board.home, "--mcp")
    cart = str(project / "cart.py")
    model.script["Fix the cart"] = [
        Reply(calls=[("Read", {"file_path": cart})]),
        Reply(calls=[("Edit", {"file_path": cart, "old_string": "1", "new_string": "2"})]),
        Reply("Fixed."),
    ]
    model.script["Who else"] = [Reply(calls=[("mcp__agent-board__file_activity", {"path": "cart.py"})]), Reply("One.")]
    session = claude.headless("Fix the cart").session
    eventually(lambda: board.row(session).get("files"), 1)
    claude.run("claude", "-p", "Who else?", "--resume", session, "--allowedTools", "mcp__agent-board")
    check_both_editors(last_result(model), session)

    board.stop()
    model.script["Look back"] = [Reply(calls=[("mcp__agent-board__search", {"query": "cart"})]), Reply("Found.")]
    claude.run("claude", "-p", "Look back", "--allowedTools", "mcp__agent-board")
    assert "The board is not running" in last_result(model) and '"Round the totals"' in last_result(model)
    claude.run(*BOARD, "disconnect", "claude")
    assert "agent-board" not in claude.run("claude", "mcp", "list").stdout


def test_an_edit_in_a_permission_dialog_waits_and_is_no_edit_once_denied(claude, model, board, project):
    claude.connect(board.url, board.home)
    path = str(project / "tax.py")
    claude.settings.write_text(claude.settings.read_text().replace('"Edit"', '"Glob"'))
    model.script["Add tax"] = [Reply(calls=[("Write", {"file_path": path, "content": "rate = 1\n"})])]

    def editors():
        found = board.http.get("/api/file-activity", params={"path": path}).json()["editors"]
        return [(one["open"] and one["open"]["state"], one["edits"]) for one in found]

    terminal = claude.terminal()
    terminal.submit("Add tax")
    terminal.wait_for("Do you want to")
    eventually(editors, [("waiting", 0)])
    terminal.press("Escape")
    eventually(editors, [])


@pytest.mark.parametrize("api", [ResponsesHandler])
def test_codex_learns_who_else_edits_a_file(user_home, project, model, board, rival):
    with closing(Codex("codex", "gpt-5.5", user_home, project, model.url)) as codex:
        codex.connect(board.url, board.home, "--mcp")
        with (codex.folder / "config.toml").open("a") as config:
            config.write("required = true\n")  # else Codex asks the model before the server has started
        model.script["Fix the cart"] = [Reply(calls=[("apply_patch", PATCH)]), Reply("Fixed.")]
        model.script["Who"] = [Reply(calls=[("mcp__agent_board.file_activity", {"path": "cart.py"})]), Reply("One.")]
        session = codex.headless("Fix the cart")
        eventually(lambda: board.row(session).get("files"), 1)
        codex.run("codex", "exec", "resume", session, "Who else?")
        check_both_editors(last_result(model), session)


@pytest.mark.parametrize(
    ("start", "arguments", "shown"),
    [
        (lambda *where: Gemini("gemini", *where), ["list"], r"agent-board.* - Connected"),
        (Qwen, ["list"], r"agent-board.* - Connected"),
        (lambda *where: OpenCode("opencode", *where), ["list"], r"✓ agent-board.*connected"),
        (Pi, ["list"], r"agent-board.*\bconnected"),
        (Hermes, ["test", "agent-board"], r"Tools discovered: 6"),
    ],
    ids=["gemini", "qwen", "opencode", "pi", "hermes"],
)
def test_a_cli_lists_the_server_as_connected(user_home, project, model, board, start, arguments, shown):
    with closing(start(user_home, project, model.url)) as cli:
        cli.connect(board.url, board.home, "--mcp")
        done = cli.run(cli.name, "mcp", *arguments)
        assert re.search(shown, done.stdout + done.stderr), done.stdout + done.stderr


def test_copilot_calls_a_tool(user_home, project, model, board, rival):
    with closing(Copilot(user_home, project, model.url)) as copilot:
        copilot.connect(board.url, board.home, "--mcp")
        model.script["Ask"] = [Reply(calls=[("agent-board-file_activity", {"path": "cart.py"})]), Reply("Asked.")]
        copilot.headless("Ask the board")
        assert '"Round the totals"' in last_result(model)


@pytest.mark.parametrize("api", [ChatHandler])
def test_cline_calls_a_tool(user_home, project, model, board, rival):
    with closing(Cline(user_home, project, model.url)) as cline:
        cline.connect(board.url, board.home, "--mcp")
        model.script["Ask"] = [Reply(calls=[("agent-board__file_activity", {"path": "cart.py"})]), Reply("Asked.")]
        cline.run("cline", "--act", "Ask the board")
        assert "Round the totals" in last_result(model)
