"""Permission prompts of the real Claude Code, answered on the page in Chromium, or in its terminal first."""

import contextlib
import json
import signal

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.real_agents.model import Reply
from tests.support import eventually

DIALOG = "Do you want to"


@pytest.fixture(autouse=True)
def connected(claude, board):
    claude.connect(board.url, board.home, "--approvals")


@pytest.fixture
def page(board, tmp_path):
    with chromium(tmp_path) as browser:
        page = browser.new_page()
        page.goto(board.cli("open").stdout.strip())
        expect(page.locator("#connection")).to_have_text("Live")
        yield page


def bash(command):
    return Reply(calls=[("Bash", {"command": command})])


def logged_answers(board, session):
    return [
        event["facts"]["answer"]["decision"] for event in board.events(session) if "answer" in event.get("facts", ())
    ]


def test_an_approval_and_a_denial_from_the_page(claude, model, board, page):
    model.script["Make two files"] = [bash("touch wanted"), bash("touch unwanted"), Reply("Understood.")]
    terminal = claude.terminal()
    terminal.submit("Make two files")
    terminal.wait_for(DIALOG)
    expect(page.locator(".approval .code")).to_have_text("touch wanted")
    page.get_by_role("button", name="Allow").click()

    expect(page.locator(".approval .code")).to_have_text("touch unwanted", timeout=30_000)
    page.get_by_label("Reason to deny").fill("one is plenty")
    page.get_by_role("button", name="Deny").click()
    terminal.wait_for("Understood.")
    assert [file.name for file in claude.project.glob("*wanted")] == ["wanted"]
    assert "The user denied this: one is plenty" in json.dumps(model.requests)
    assert logged_answers(board, terminal.session) == ["allow", "deny"]
    eventually(lambda: board.row(terminal.session)["status"], "idle")


def test_the_terminal_answers_first(claude, model, board, page):
    slow = "touch started; until [ -e finish ]; do sleep 0.1; done"
    model.script["Work slowly"] = [bash(slow), bash("touch refused")]
    terminal = claude.terminal()
    terminal.submit("Work slowly")
    terminal.wait_for(DIALOG)
    expect(page.locator(".approval .code")).to_have_text(slow)
    [question] = board.get("/api/approvals")["approvals"]
    terminal.press("Enter")
    eventually((claude.project / "started").exists)
    # The command still runs, so no hook has told of the answer.
    expect(page.locator(".approval")).to_have_count(0)
    late = board.http.post(f"/api/approvals/{question['id']}", json={"decision": "allow"}, headers=board.owner())
    assert late.status_code == 404

    (claude.project / "finish").touch()
    expect(page.locator(".approval .code")).to_have_text("touch refused", timeout=30_000)
    terminal.press("Escape")
    expect(page.locator(".approval")).to_have_count(0)
    assert not (claude.project / "refused").exists()
    assert logged_answers(board, terminal.session) == []


def open_requests(board):
    return [question["command"] for question in board.get("/api/approvals")["approvals"]]


def waiting_hooks(terminal):
    found = []
    for child in psutil.Process(terminal.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * (child.cmdline()[-1:] == ["ask"])
    return found


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_request_gets_its_buttons_back_after_a_restart(claude, model, board, page, how):
    model.script["Make a file"] = [bash("touch made"), Reply("Made it.")]
    page.goto(board.cli("open", "--remember").stdout.strip())
    terminal = claude.terminal()
    terminal.submit("Make a file")
    allow = page.get_by_role("button", name="Allow")
    expect(allow).to_be_visible(timeout=30_000)
    before = page.locator(".approval").get_attribute("id")
    board.stop(how)
    expect(allow).to_have_count(0)
    assert DIALOG in terminal.screen() and not (claude.project / "made").exists()
    board.start()
    page.locator(f".approval:not(#{before})").get_by_role("button", name="Allow").click()
    terminal.wait_for("Made it.")
    assert (claude.project / "made").exists()
    assert [event["kind"] for event in board.events(terminal.session)].count("wait") == 1
    assert logged_answers(board, terminal.session) == ["allow"]


def test_the_terminal_answers_while_the_daemon_is_down(claude, model, board, page):
    model.script["Make two files"] = [bash("touch first"), bash("touch second"), Reply("Made them.")]
    terminal = claude.terminal()
    terminal.submit("Make two files")
    eventually(lambda: open_requests(board), ["touch first"])
    board.stop(signal.SIGKILL)
    terminal.wait_for(DIALOG)
    terminal.press("Enter")
    terminal.wait_for("touch second")
    eventually(lambda: waiting_hooks(terminal), [])

    board.start()
    expect(page.locator(".wait-details")).to_contain_text("touch second", timeout=30_000)
    expect(page.locator(".wait-details")).to_contain_text("answer in its terminal")
    assert open_requests(board) == []
    terminal.press("Enter")
    terminal.wait_for("Made them.")


def test_a_subagent_asks_in_the_terminal_alone(claude, model, board):
    errand = {"description": "Make", "prompt": "Run the errand", "subagent_type": "general-purpose"}
    model.script["Delegate it"] = [Reply(calls=[("Agent", errand | {"run_in_background": False})]), Reply("Sent.")]
    model.script["Run the errand"] = [bash("touch made"), Reply("Ran it.")]
    terminal = claude.terminal()
    terminal.submit("Delegate it")
    eventually(lambda: board.get("/api/approvals")["approvals"] or DIALOG in terminal.screen(), seconds=40)
    terminal.press("Enter")
    eventually((claude.project / "made").exists)


def test_a_headless_run_is_not_held(claude, model, board):
    model.script["Make a file"] = [bash("touch made"), Reply("I may not.")]
    run = claude.headless("Make a file")
    assert run.stdout == "I may not.\n"
    assert "wait" in [event["kind"] for event in board.events(run.session)]
    assert not (claude.project / "made").exists()
