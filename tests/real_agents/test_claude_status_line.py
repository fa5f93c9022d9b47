"""The real Claude Code runs the wrapped status line, which gives the board the window and the plan's limits."""

import json
import time

import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.checks import expect_row
from tests.real_agents.model import Reply
from tests.support import BOARD, eventually

RESETS_AT = int(time.time()) + 3 * 3600


class SubscriptionHandler(MessagesHandler):
    def end_headers(self):
        windows = {"5h-utilization": 0.42, "5h-reset": RESETS_AT, "7d-utilization": 0.57, "7d-reset": RESETS_AT + 86400}
        for name, value in (windows | {"status": "allowed"}).items():
            self.send_header(f"anthropic-ratelimit-unified-{name}", str(value))
        super().end_headers()


@pytest.fixture
def api():
    return SubscriptionHandler


@pytest.mark.parametrize(("model_id", "window"), [("claude-opus-4-6", 200_000), ("claude-opus-4-8", 1_000_000)])
def test_the_status_line_reports_and_the_owners_own_still_shows(board, claude, model, model_id, window):
    # A made-up token in place of the made-up key makes the CLI behave as it does for a subscription.
    claude.environment["CLAUDE_CODE_OAUTH_TOKEN"] = claude.environment.pop("ANTHROPIC_API_KEY")
    claude.environment["ANTHROPIC_MODEL"] = model_id
    own = """echo "for shortcuts, it's $(grep -o '"total_input_tokens":[0-9]*')" """
    claude.settings.write_text(original := json.dumps({"statusLine": {"type": "command", "command": own}}))
    claude.connect(board.url, board.home, "--status-line")
    model.script = {"apples": [Reply("One.")], "pears": [Reply("Two.")]}

    def ask(prompt, answer):
        terminal.submit(prompt)
        terminal.wait_for(answer)
        used = sum(count for name, count in model.ledger[-1].usage.items() if name != "output")
        terminal.wait_for(f"""it's "total_input_tokens":{used}""")
        return used

    terminal = claude.terminal()
    used = ask("count apples", "One.")
    expect_row(board, terminal.session, status="idle", context={"used": used, "window": window})
    eventually(
        lambda: [
            (one["windowMinutes"], one["usedPercent"], one["resetsAt"]) for one in board.get("/api/limits")["limits"]
        ],
        [(300, 42, RESETS_AT), (10080, 57, RESETS_AT + 86400)],
    )
    terminal.submit("/compact")
    eventually(lambda: board.row(terminal.session)["context"], None)
    board.stop()
    used = ask("count pears", "Two.")
    board.start()
    expect_row(board, terminal.session, context={"used": used, "window": window})
    assert (board.sessions / f"{terminal.session}.jsonl").read_text().count('"window"') <= 3
    claude.run(*BOARD, "disconnect", "claude", "--home", str(board.home))
    assert claude.settings.read_text() == original
