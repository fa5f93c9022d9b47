"""The real CLIs in a terminal: a row waits exactly while a dialog does, and says what else keeps an agent from work."""

import itertools
import json
import threading
import time
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.checks import expect_row, session_asked
from tests.real_agents.codex import Codex
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.real_agents.test_codex_board import MODEL, OUTSIDE_SANDBOX, script
from tests.support import eventually

# It runs until the test lets it end, so a row that works meanwhile cannot owe that to the command's result.
SLOW = "touch started; until [ -e finish ]; do sleep 0.1; done"
CODEX_DIALOG = "Would you like to run"


@contextmanager
def watching_waits(board, session):
    """Gives a list that gets each change in what the row waits for, however briefly that lasts."""
    seen = []

    def follow(frames):
        for name, _, row in frames:
            if name == "session" and row["id"] == "stop watching":
                return
            if name == "session" and row["id"] == session and seen[-1:] != [row["waitingFor"]]:
                seen.append(row["waitingFor"])

    with board.stream("/api/stream", seconds=300) as frames:
        reader = threading.Thread(target=follow, args=(frames,), daemon=True)
        reader.start()
        yield seen
        board.post("stop watching")
        reader.join(20)


def warnings_of(board, session):
    return {warning["kind"]: warning["text"] for warning in board.row(session).get("warnings", ())}


def waited(board):
    return board.get("/api/usage", by="session")["total"]["waited"]


def check_an_approved_command_is_work(board, terminal, session, project):
    expect_row(board, session, status="waiting")
    time.sleep(1.5)  # the board's own hook and the CLI's helpers come and go meanwhile
    assert board.row(session)["status"] == "waiting"
    terminal.press("Enter")
    eventually((project / "started").exists)
    expect_row(board, session, status="working")
    board.restart(kill=True)
    assert board.row(session)["status"] == "working"
    time.sleep(2)
    (project / "finish").touch()
    terminal.wait_for("Rested.")
    expect_row(board, session, status="idle")
    [wait] = [event for event in board.events(session) if event["kind"] == "wait"]
    assert waited(board) == pytest.approx((project / "started").stat().st_mtime - wait["ts"], abs=1)


@pytest.fixture
def codex(user_home, project, model, board):
    with closing(Codex("codex", MODEL, user_home, project, model.url)) as codex:
        codex.connect(board.url, board.home)
        codex.trust_hooks()
        model.script["Nap"] = [Reply(calls=script(("exec_command", {"cmd": SLOW} | OUTSIDE_SANDBOX))), Reply("Rested.")]
        yield codex


def codex_asking(codex, board, command="codex"):
    terminal = codex.terminal(command)
    terminal.submit("Nap")
    terminal.wait_for(CODEX_DIALOG)
    return terminal, session_asked(board, "Nap")


@pytest.mark.parametrize("options", [["--approvals"], []], ids=["with approvals", "without"])
def test_a_refusal_raises_no_second_wait(claude, model, board, options):
    claude.connect(board.url, board.home, *options)
    terminal = claude.terminal()
    ways = ["escape", "deny"] * 2 if options else ["escape"] * 3
    with watching_waits(board, terminal.session) as seen:
        for number, way in enumerate(ways):
            call = Reply(calls=[("Bash", {"command": f"touch file{number}"})])
            model.script[f"Make file {number}"] = [call, Reply("Understood.", delay=1)]
            terminal.submit(f"Make file {number}")
            terminal.wait_for("Do you want to")
            time.sleep(1)  # the board reads Claude Code's status file twice a second
            if way == "escape":
                terminal.press("Escape")
            else:
                [question] = board.get("/api/approvals")["approvals"]
                board.http.post(f"/api/approvals/{question['id']}", json={"decision": "deny"}, headers=board.owner())
            expect_row(board, terminal.session, status="idle")
            time.sleep(1)
    waits = [list(texts)[-1] for is_waiting, texts in itertools.groupby(seen, bool) if is_waiting]
    assert waits == [f"wants to run touch file{number}" for number in range(len(ways))], seen


@pytest.mark.parametrize("api", [ResponsesHandler], ids=[""])
@pytest.mark.parametrize("command", ["codex", "codex --no-daemon"])
def test_a_command_approved_in_codex_is_work(codex, board, command):
    check_an_approved_command_is_work(board, *codex_asking(codex, board, command), codex.project)


@pytest.mark.parametrize("api", [GenerateHandler], ids=[""])
@pytest.mark.parametrize("package", ["gemini", "gemini-old"])
def test_a_command_approved_in_gemini_is_work(user_home, project, model, board, package):
    model.script["Nap"] = [Reply(calls=[("run_shell_command", {"command": SLOW})]), Reply("Rested.")]
    with closing(Gemini(package, user_home, project, model.url)) as gemini:
        gemini.connect(board.url, board.home)
        terminal = gemini.terminal()
        terminal.submit("Nap")
        terminal.wait_for("Allow once")
        check_an_approved_command_is_work(board, terminal, session_asked(board, "Nap"), project)


@pytest.mark.parametrize("api", [ResponsesHandler], ids=[""])
def test_a_codex_prompt_outlives_its_window_but_not_its_server(codex, board):
    terminal, session = codex_asking(codex, board)
    [server] = [
        one for one in psutil.Process(terminal.pid).children(recursive=True) if "--listen" in one.cmdline()[2:3]
    ]
    expect_row(board, session, status="waiting")
    time.sleep(1.5)
    assert warnings_of(board, session) == {}

    codex.terminals.pop().close()
    eventually(lambda: warnings_of(board, session).get("detached", "").startswith("No Codex CLI window is open"))
    assert board.row(session)["status"] == "waiting"
    (codex.scratch / "tmux-0").unlink(missing_ok=True)
    codex.open_terminal(warnings_of(board, session)["detached"].partition("run: ")[2]).wait_for(CODEX_DIALOG)
    eventually(lambda: warnings_of(board, session), {})

    codex.terminals.pop().close()
    server.kill()
    expect_row(board, session, status="ended", outcome="died")


def test_a_dialog_shows_after_the_clock_was_set_back(claude, model, board):
    claude.connect(board.url, board.home, "--approvals")
    model.script["Make a file"] = [Reply(calls=[("Bash", {"command": "touch made"})]), Reply("Made it.")]
    terminal = claude.terminal()
    expect_row(board, terminal.session, status="idle")
    # A test cannot set the clock. Doing so would leave the last turn's end in the future, as this does.
    board.post(terminal.session, "Finished its turn", "idle", ts=time.time() + 120)
    terminal.submit("Make a file")
    terminal.wait_for("Do you want to")
    eventually(lambda: len(board.get("/api/approvals")["approvals"]), 1)
    board.restart(kill=True)
    expect_row(board, terminal.session, status="waiting", waitingFor="wants to run touch made")
    terminal.press("Enter")
    terminal.wait_for("Made it.")
    expect_row(board, terminal.session, status="idle", outcome="done")
    kinds = [event["kind"] for event in board.events(terminal.session) if event["kind"] != "usage"]
    assert kinds == ["session", "idle", "prompt", "command", "wait", "message", "idle"], board.events(terminal.session)


class RefusingHandler(MessagesHandler):
    """Answers with the model's `refusal` status for as long as it has one."""

    def do_POST(self):
        if not (status := self.server.model.refusal):
            return super().do_POST()
        self.request_body()
        kind = "rate_limit_error" if status == 429 else "overloaded_error"
        body = json.dumps({"type": "error", "error": {"type": kind, "message": "Not now."}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)


@pytest.mark.parametrize("api", [RefusingHandler], ids=[""])
@pytest.mark.parametrize("status", [429, 529])
def test_claude_is_held_up_while_it_retries(claude, model, board, status):
    model.refusal, model.script["Greet"] = status, [Reply("Hello there.")]
    claude.connect(board.url, board.home)
    terminal = claude.terminal()
    terminal.submit("Greet")
    eventually(lambda: "retrying" in warnings_of(board, terminal.session).get("heldUp", ""))
    assert board.row(terminal.session)["status"] == "working"
    model.refusal = None
    terminal.wait_for("Hello there.")
    expect_row(board, terminal.session, status="idle", outcome="done", warnings=[])
