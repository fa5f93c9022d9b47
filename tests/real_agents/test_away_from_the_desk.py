"""Three real CLIs are blocked in tmux with no browser open. Each wait reaches ntfy once, and a phone answers it."""

import re
import time
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.real_agents.checks import expect_row, session_asked
from tests.real_agents.codex import Codex
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply, ScriptedModel
from tests.real_agents.openai_model import ResponsesHandler
from tests.real_agents.test_codex_board import MODEL, OUTSIDE_SANDBOX, script
from tests.real_agents.test_notifications import settle
from tests.real_agents.test_phone import PHONE, tap_in_another_app
from tests.support import eventually

AFTER_SECONDS = 10
"""Long enough to kill the daemon between a wait and its message."""
DIALOGS = {"claude": "Do you want to", "codex": "Would you like to run", "gemini": "Allow once"}


@pytest.fixture
def board(daemon, ntfy):
    (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n" + ntfy.settings(AFTER_SECONDS))
    return daemon.start()


@pytest.fixture
def terminals(board, claude, model, user_home, project):
    """Each CLI at its prompt. Told to make its file, it asks for permission."""
    with ExitStack() as stack:
        openai, google = (stack.enter_context(ScriptedModel(api)) for api in (ResponsesHandler, GenerateHandler))
        codex = stack.enter_context(closing(Codex("codex", MODEL, user_home, project, openai.url)))
        gemini = stack.enter_context(closing(Gemini("gemini", user_home, project, google.url)))
        calls = {
            model: [("Bash", {"command": "touch claude"})],
            openai: script(("exec_command", {"cmd": "touch codex"} | OUTSIDE_SANDBOX)),
            google: [("run_shell_command", {"command": "touch gemini"})],
        }
        for cli, (its_model, call) in zip((claude, codex, gemini), calls.items(), strict=True):
            its_model.script[f"Make the file {cli.name}"] = [Reply(calls=call), Reply("Made it.")]
            cli.connect(board.url, board.home)
        codex.trust_hooks()
        yield {cli.name: cli.terminal() for cli in (claude, codex, gemini)}


def test_each_wait_is_told_once_across_kills_and_answered_from_its_link(board, ntfy, terminals, project, tmp_path):
    def block(name):
        terminals[name].submit(f"Make the file {name}")
        terminals[name].wait_for(DIALOGS[name])

    def waiting_session(name):
        session = session_asked(board, f"Make the file {name}")
        expect_row(board, session, status="waiting")
        return session

    def times_told():
        return {name: ntfy.times_told(session) for name, session in sessions.items()}

    sessions = {}
    block("claude")
    sessions["claude"] = waiting_session("claude")
    eventually(times_told, {"claude": 1}, seconds=60)
    block("codex")
    sessions["codex"] = waiting_session("codex")
    board.stop(9)
    assert times_told() == {"claude": 1, "codex": 0}
    block("gemini")
    board.start()
    sessions["gemini"] = waiting_session("gemini")
    once_each = dict.fromkeys(DIALOGS, 1)
    eventually(times_told, once_each, seconds=60)
    time.sleep(1)  # the daemon hears that ntfy has the message only after this test does
    board.restart(kill=True)

    messages = "\n\n".join(message["message"] for message in ntfy.messages()).split("\n\n")
    with chromium(tmp_path) as browser:
        phone = browser.new_context(**PHONE)
        phone.new_page().goto(board.sign_in_link())
        for name, session in sessions.items():
            [message] = [one for one in messages if session in one]
            assert " in shop" in message and f"touch {name}" in message
            page = tap_in_another_app(phone, re.search(r"http\S+", message)[0])
            reply = page.get_by_role("button", name="Answer in its terminal")
            expect(reply).to_be_in_viewport(ratio=1)
            page.screenshot(path=tmp_path / f"{name}-link.png")
            reply.tap()
            expect(page.locator("#terminal-screen")).to_contain_text(DIALOGS[name])
            page.screenshot(path=tmp_path / f"{name}-dialog.png")
            assert not (project / name).exists()
            page.get_by_role("button", name="1", exact=True).tap()
            eventually((project / name).exists, seconds=60)
            expect(page.locator("#terminal-screen")).to_contain_text("Made it.")
            expect_row(board, session, status="idle", outcome="done")
            page.screenshot(path=tmp_path / f"{name}-answered.png")
    time.sleep(AFTER_SECONDS)
    settle(board, ntfy, "last")
    assert times_told() == once_each
