"""Keys reach the agent as they were meant, or not at all."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support import eventually
from tests.terminal.panes import Agent, needs_tmux, refusal

pytestmark = needs_tmux
DIALOG = "Run rm file1? {spinner} {clock}\n{menu}"


@pytest.fixture(scope="module")
def board(replying_board):
    return replying_board


def test_it_is_off_until_it_is_turned_on(daemon):
    daemon.start("--no-follow").post("s")
    for method, route in (("GET", "screen"), ("POST", "keys")):
        reply = daemon.http.request(method, f"/api/sessions/s/{route}", headers=daemon.owner())
        assert "`reply = true` under `[terminal]`" in refusal(reply, 403)


def test_text_is_literal_and_the_reply_changes_only_the_timeline(board, tmux):
    agent = Agent(board, tmux, kind="idle")
    before = board.row(agent.id)
    text = "-l Enter C-c #{pid} $(id) '\"\\ caf\u00e9 \U0001f600\n\tsecond line;"
    assert agent.keys(text=text, enter=True).json() == {"ok": True}
    assert agent.keys(text=";").status_code == agent.keys(key="esc").status_code == 200
    eventually(lambda: agent.typed, f"\x1b[200~{text}\x1b[201~\r;\x1b")
    assert tmux("list-buffers") == ""

    logged = [event["summary"] for event in board.events(agent.id) if event["kind"] == "keys"]
    said = [f"typed {len(text)} characters and pressed Enter", "typed 1 character", "pressed Escape"]
    assert logged == [f"Replied from the board: {what}" for what in said]
    changed = {name for name, value in board.row(agent.id).items() if before[name] != value}
    assert changed - {"tmux"} == {"count", "last", "lastKind", "lastSummary"}


def test_bad_keys_are_refused_and_leave_the_mark_unused(board, tmux):
    agent = Agent(board, tmux)
    mark = agent.screen()["mark"]
    for text in ("a\x03", "\x1b[201~rm", "a\rb", "\x9b", "\x00", "\x7f"):
        assert "U+00" in refusal(agent.keys(mark, text=text), 422)
    for body in ({}, {"text": ""}, {"text": 1}, {"text": "a", "key": "Enter"}, {"text": "a", "enter": "yes"}):
        assert '"mark"' in refusal(agent.keys(mark, **body), 422)
    for key in ("C-c", "Enter ; kill-server", ""):
        assert "must be one of Enter" in refusal(agent.keys(mark, key=key), 422)
    half = json.dumps({"mark": mark, "text": "\ud800"})
    assert board.http.post(f"/api/sessions/{agent.id}/keys", content=half, headers=board.owner()).status_code < 500
    assert "4,000" in refusal(agent.keys(mark, text="x" * 4001), 413)
    assert "not this session's" in refusal(Agent(board, tmux).keys(mark, key="Enter"))


def test_a_mark_works_once_and_ends_the_others_of_its_screen(board, tmux):
    agent = Agent(board, tmux)
    mark, other = agent.screen()["mark"], agent.screen()["mark"]
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda one: agent.keys(one, key="Enter"), [mark, mark, mark, other])
    assert sorted(reply.status_code for reply in replies) == [200, 409, 409, 409]
    assert agent.typed == "\r"
    assert board.row(agent.id)["status"] == "waiting"

    mark = agent.screen()["mark"]
    board.post(agent.id, "asks again", "wait")
    assert "moved on" in refusal(agent.keys(mark, key="Enter"))


def test_a_spinner_and_a_clock_pass_but_another_dialog_or_selection_does_not(board, tmux):
    agent = Agent(board, tmux, DIALOG)
    mark = agent.screen()["mark"]
    agent.show(DIALOG.replace("file1", "file2"), "file2")
    assert "screen has changed" in refusal(agent.keys(mark, key="Enter"))
    mark = agent.screen()["mark"]
    tmux("send-keys", "-t", agent.pane, "Down")
    agent.wait_for("> 2. No")
    assert "screen has changed" in refusal(agent.keys(mark, key="Enter"))

    shown = agent.screen()
    eventually(lambda: agent.screen()["text"][16:24] != shown["text"][16:24])
    assert agent.keys(shown["mark"], key="Down").status_code == 200
    assert "> 1. Yes" in agent.screen()["text"]
    assert agent.keys(key="Enter").status_code == 200
    assert agent.typed == "\x1b[B\x1b[B\r"


def test_enter_never_follows_text_that_a_menu_ignored_or_took_as_its_answer(board, tmux):
    agent = Agent(board, tmux, "Run it?\n{menu}")
    assert "Enter was not pressed" in refusal(agent.keys(text="no, leave it", enter=True))
    assert "Enter was not pressed" in agent.keys(text="1", enter=True).json()["note"]
    assert agent.typed == "\x1b[200~no, leave it\x1b[201~1"

    unreported = Agent(board, tmux, DIALOG, kind="edit")
    assert "Enter was not pressed" in refusal(unreported.keys(text="2", enter=True))
    assert unreported.typed == "2"


def test_nothing_is_typed_in_copy_mode_or_into_synchronised_panes(board, tmux):
    agent = Agent(board, tmux)
    tmux("copy-mode", "-t", agent.pane)
    assert "copy mode" in refusal(agent.keys(key="Enter"))
    tmux("send-keys", "-X", "-t", agent.pane, "cancel")
    tmux("set", "-w", "-t", agent.pane, "synchronize-panes", "on")
    assert "synchronize-panes" in refusal(agent.keys(text="hello"))
    assert agent.typed == ""


@pytest.mark.parametrize("how", ["exit", "suspend", "exec sh -i", "exec cat", "cat"])
def test_nothing_is_typed_or_shown_once_the_agent_is_not_in_front(board, tmux, how):
    agent = Agent(board, tmux, in_shell=True)
    mark = agent.screen()["mark"]
    if how in ("exit", "suspend"):
        os.kill(agent.pid, signal.SIGKILL if how == "exit" else signal.SIGTSTP)
        agent.wait_until_in_front("sh")
    elif how == "cat":  # as an agent opens an editor: in its own process group
        agent.order(how)
        eventually(lambda: [child.name() for child in psutil.Process(agent.pid).children()], ["cat"])
    else:
        agent.order(how)
        agent.wait_until_in_front(how.split()[1])
    assert "agent" in refusal(agent.keys(mark, text="echo leaked", enter=True))
    refusal(agent.call("GET", "screen"))
    assert "leaked" not in tmux("capture-pane", "-p", "-t", agent.pane)


def test_enter_is_held_back_if_the_agent_leaves_after_the_text(board, tmux):
    agent = Agent(board, tmux, kind="idle")
    agent.order("on text exec cat")
    assert "Enter was not pressed: its process now runs cat" in refusal(agent.keys(text="hello", enter=True))


def test_the_screen_is_masked_however_a_secret_is_wrapped(board, tmux):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    lines = [
        f"Keys {'.' * 60} {key} by tmux",
        f"| {'.' * 59} {key[:16]} |\n| {key[16:] + ' by the agent':76} |",
        f"{'.' * 54} Authorization: Bearer\n  z9Y8x7W6v5U4t3S2r1Q0 at a space",
        f"\x1b[31m{key[:9]}\x1b[32m{key[9:]}\x1b[0m in colours",
    ]
    agent = Agent(board, tmux, "\n".join(lines))
    agent.wait_for("in colours")
    runs = board.http.get(f"/ui/s/{agent.id}/screen", headers=board.owner()).json()["runs"]
    for text in (agent.screen()["text"], "".join(text for text, _ in runs)):
        assert [piece for piece in ("a1B2", "e5F6", "z9Y8") if piece in text] == [], text
        assert all(f"[masked] {words}" in text for words in ("by tmux", "by the agent", "at a space", "in colours"))
