"""Each real CLI in tmux: its row names the pane, and its prompts and next instruction are given through the board."""

import time
from contextlib import closing

import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import expect_row, session_asked
from tests.real_agents.cline import Cline
from tests.real_agents.codex import Codex
from tests.real_agents.copilot import Copilot
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.real_agents.opencode import OpenCode
from tests.real_agents.pi import Pi
from tests.real_agents.qwen import Qwen
from tests.real_agents.test_codex_board import MODEL, OUTSIDE_SANDBOX, script
from tests.support import eventually

TOUCH = {"command": "touch made"}
NEXT = "-now say Enter; in café style;"


@pytest.fixture
def board(daemon):
    (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n")
    return daemon.start()


class Owner:
    """Answers one session as a person on the page does, who reads the screen before each key."""

    def __init__(self, board, session, terminal):
        self.board, self.session, self.terminal = board, session, terminal
        eventually(lambda: (board.row(session)["tmux"] or {}).get("socket"), str(terminal.socket))

    def call(self, method, route, body=None):
        path = f"/api/sessions/{self.session}/{route}"
        return self.board.http.request(method, path, json=body, headers=self.board.owner())

    def look_for(self, text):
        shown = {}

        def is_shown():
            shown.update(self.call("GET", "screen").json())
            return text in shown.get("text", "") or shown

        eventually(is_shown, seconds=60)
        return shown

    def send(self, seeing, **keys):
        """A screen that is still being drawn is refused. The page then shows it anew, and the owner tries again."""
        for _ in range(3):
            shown = self.look_for(seeing)
            time.sleep(1.2)  # long enough for a spinner to turn and a clock to tick
            reply = self.call("POST", "keys", {"mark": shown["mark"], **keys})
            if "look at its screen again" not in reply.text or "text was sent" in reply.text:
                break
        return reply

    def answer(self, seeing, **keys):
        reply = self.send(seeing, **keys)
        assert reply.status_code == 200, reply.text + self.terminal.screen()

    def instruct(self, model, seeing, text=NEXT):
        model.script[text[-12:]] = [Reply("As you wish.")]
        expect_row(self.board, self.session, status="idle")
        self.answer(seeing, text=text, enter=True)
        self.terminal.wait_for("As you wish.")

        def prompts():
            events = self.board.events(self.session)
            return [event.get("detail", event["summary"]) for event in events if event["kind"] == "prompt"]

        eventually(lambda: text in prompts()[-1] or prompts())
        expect_row(self.board, self.session, status="idle", outcome="done")


def asked(board, terminal, prompt="Make a file"):
    terminal.submit(prompt)
    return Owner(board, session_asked(board, prompt), terminal)


def check_prompt_and_instruction(board, model, project, terminal, call, dialog, *keys):
    model.script["Make a file"] = [Reply(calls=call), Reply("Made it.")]
    owner = asked(board, terminal)
    expect_row(board, owner.session, status="waiting")
    for key in keys:
        assert not (project / "made").exists()
        owner.answer(dialog, **key)
    eventually((project / "made").exists)
    owner.instruct(model, "Made it.")
    check_that_a_sentence_approves_nothing(owner, model, project, call, dialog)
    return owner


def check_that_a_sentence_approves_nothing(owner, model, project, call, dialog):
    (project / "made").unlink()
    model.script["Once more"] = [Reply(calls=call)]
    owner.answer("As you wish.", text="Once more", enter=True)
    owner.look_for(dialog)
    expect_row(owner.board, owner.session, status="waiting")
    owner.send(dialog, text="nay, stay away from 1 file", enter=True)
    time.sleep(2)
    assert not (project / "made").exists()


def presses(*keys):
    return [{"key": key} for key in keys]


@pytest.mark.parametrize("api", [ResponsesHandler], ids=[""])
@pytest.mark.parametrize("command", ["codex", "codex --no-daemon"])
def test_codex(user_home, project, model, board, command):
    with closing(Codex("codex", MODEL, user_home, project, model.url)) as codex:
        codex.connect(board.url, board.home)
        codex.trust_hooks()
        unused, terminal = codex.terminal(command), codex.terminal(command)
        call = script(("exec_command", {"cmd": "touch made"} | OUTSIDE_SANDBOX))
        keys = presses("Down", "Up", "Enter")
        owner = check_prompt_and_instruction(board, model, project, terminal, call, "Would you like to run", *keys)
        # The window that is left in the folder never showed this session.
        codex.terminals.pop().close()
        eventually(lambda: owner.call("POST", "jump").status_code, 409)
        assert f"codex resume {owner.session}" in owner.call("POST", "jump").text
        assert "café" not in unused.screen()


@pytest.mark.parametrize("api", [GenerateHandler], ids=[""])
@pytest.mark.parametrize("package", ["gemini", "gemini-old"])
def test_gemini(user_home, project, model, board, package):
    with closing(Gemini(package, user_home, project, model.url)) as gemini:
        gemini.connect(board.url, board.home)
        call, keys = [("run_shell_command", TOUCH)], presses("Down", "Up", "Enter")
        check_prompt_and_instruction(board, model, project, gemini.terminal(), call, "Allow once", *keys)


def test_a_claude_subagents_prompt_takes_a_digit(claude, model, board, project):
    claude.connect(board.url, board.home)
    errand = {"description": "Touch", "prompt": "Touch it", "subagent_type": "general-purpose"}
    model.script["Delegate it"] = [Reply(calls=[("Agent", errand | {"run_in_background": False})]), Reply("Sent.")]
    model.script["Touch it"] = [Reply(calls=[("Bash", TOUCH)]), Reply("Touched.")]
    owner = asked(board, claude.terminal(), "Delegate it")
    eventually(lambda: [row["parent"] for row in board.rows(status="waiting").values()], [owner.session])
    subagent = Owner(board, *board.rows(status="waiting"), owner.terminal)
    subagent.answer("Do you want to", key="1")
    eventually((project / "made").exists)
    owner.instruct(model, "Sent.", "\n".join(f"Step {number} of the plan" for number in range(30)))
    check_that_a_sentence_approves_nothing(owner, model, project, [("Bash", TOUCH)], "Do you want to")


def test_claudes_questions_are_answered_with_no_hooks(claude, model, board):
    def question(text, *labels):
        options = [{"label": label, "description": f"Use {label}"} for label in labels]
        return {"question": text, "header": text.split()[1][:-1], "options": options, "multiSelect": False}

    questions = [question("Which currency?", "Euros", "Dollars"), question("Which rounding?", "Up", "Down")]
    model.script["Ask me"] = [Reply(calls=[("AskUserQuestion", {"questions": questions})]), Reply("Noted.")]
    owner = asked(board, claude.terminal(), "Ask me")
    expect_row(board, owner.session, status="waiting")
    owner.answer("Which currency?", text="2", enter=True)  # an Enter would answer the second question too
    owner.answer("Which rounding?", key="3")
    owner.answer("Which rounding?", text="To the nearest cent", enter=True)
    owner.answer("Submit answers", key="Enter")
    owner.instruct(model, "Noted.")
    answers = str(model.requests[-1]["messages"]) + str(model.requests[-2]["messages"])
    assert '"="Dollars"' in answers
    assert '"="To the nearest cent"' in answers


def test_nothing_is_typed_into_claudes_editor_or_the_shell_behind_it(claude, model, board):
    model.script["Greet"] = [Reply("Hello there.")]
    terminal = claude.open_terminal("bash --norc", EDITOR="less")
    terminal.submit("claude")
    terminal.wait_for("for shortcuts")
    owner = asked(board, terminal, "Greet")
    expect_row(board, owner.session, status="idle", outcome="done")
    terminal.press("C-g")
    eventually(lambda: owner.call("GET", "screen").json().get("detail"), "less is in front of the agent in its pane")
    terminal.press("q")
    eventually(lambda: owner.call("GET", "screen").status_code, 200)
    mark = owner.call("GET", "screen").json()["mark"]
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert "suspended" in owner.call("POST", "keys", {"mark": mark, "text": "ls", "enter": True}).text


@pytest.mark.parametrize(
    ("api", "start", "call", "dialog", "keys"),
    [
        (ChatHandler, lambda *given: OpenCode("opencode", *given), "bash", "Allow once", ("Right", "Left", "Enter")),
        (MessagesHandler, Copilot, "bash", "Do you want", ("Down", "Up", "Enter")),
        (ChatHandler, Qwen, "run_shell_command", "Yes, allow once", ("1",)),
        (ChatHandler, Pi, "bash", "Allow touch?", ("Down", "Up", "Enter")),
    ],
    ids=["opencode", "copilot", "qwen", "pi"],
)
def test_other_clis(user_home, project, model, board, start, call, dialog, keys):
    with closing(start(user_home, project, model.url)) as agent:
        agent.connect(board.url, board.home)
        calls = [(call, TOUCH | {"description": "Run it"})]
        check_prompt_and_instruction(board, model, project, agent.terminal(), calls, dialog, *presses(*keys))


@pytest.mark.parametrize("api", [ChatHandler], ids=[""])
def test_cline(user_home, project, model, board):
    with closing(Cline(user_home, project, model.url)) as cline:
        cline.connect(board.url, board.home)
        call = [("run_commands", {"commands": ["touch made"]})]
        check_prompt_and_instruction(board, model, project, cline.terminal(), call, "Approve", {"text": "y"})


@pytest.mark.parametrize("api", [ChatHandler], ids=[""])
def test_hermes(hermes, model, board):
    model.script["Greet me"] = [Reply("Hello there, gardener.")]
    terminal = hermes.open_terminal("hermes")
    terminal.wait_for("Welcome")
    asked(board, terminal, "Greet me").instruct(model, "Hello there")
