"""The manual's OpenTelemetry examples, with the real libraries, exporters and CLIs, and a real daemon."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import expect_row, timeline, usage_by_model
from tests.real_agents.codex import Codex
from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.support import eventually

HERE = Path(__file__).parent
PAGE = "".join((HERE.parents[1] / "docs" / name).read_text() for name in ("guides/own-agents.md", "opentelemetry.md"))
ENDPOINT = "Use your framework's OpenTelemetry"
TESTS = "python -m unittest"
FAILING_TEST = "import unittest\nclass Cart(unittest.TestCase):\n    def test_total(self):\n        self.fail()\n"
FOLLOWED = pytest.mark.parametrize("flags", [("--no-follow",), ()], ids=["telemetry alone", "transcript too"])


def example(heading, board):
    """The first block of code under the heading, pointed at this test's board."""
    block = re.search(r"```\w+\n(.*?)```", PAGE.partition(f"# {heading}\n")[2], re.DOTALL)[1]
    return block.replace("http://127.0.0.1:26071", board.url)


def exported(*headings, board):
    return dict(pair for heading in headings for pair in re.findall(r"(\w+)=(\S+)", example(heading, board)))


class OpenAIHandler(ChatHandler, ResponsesHandler):
    """Both of OpenAI's APIs, unstreamed. It refuses the prompt `Break down`."""

    def request_body(self):
        return self.body

    def do_POST(self):
        self.body = super().request_body()
        if "Break down" in json.dumps(self.body):
            self.send_error(400, "Refused by the script")
        else:
            (ResponsesHandler if self.path.endswith("/responses") else ChatHandler).do_POST(self)

    def send_stream(self, events):
        frames = [rest for _, rest in events]
        output = [frame["item"] for frame in frames if "item" in frame]
        self.send("application/json", json.dumps(frames[-1]["response"] | {"output": output}))


@pytest.fixture(autouse=True)
def failing_test(project):
    (project / "test_cart.py").write_text(FAILING_TEST)


@pytest.mark.parametrize("api", [OpenAIHandler])
@pytest.mark.parametrize("last_prompt", ["Thanks", "Break down"])
@pytest.mark.parametrize(
    ("heading", "program"),
    [("pydantic-ai", "pydantic_ai"), ("OpenAI Agents SDK", "openai_agents"), ("LangGraph", "langgraph")],
)
def test_a_framework(user_home, project, model, board, heading, program, last_prompt):
    task = {"input" if program == "openai_agents" else "question": "Find the price"}
    model.script["Buy tea"] = [
        Reply("Looking.", [("price", {"item": "gold"})]),
        Reply(calls=[("run_command", {"command": f"{TESTS} 2>&1"})]),
        Reply(calls=[("ask_finder", task)]),
        Reply("Bought."),
    ]
    model.script["Find the price"] = [Reply(calls=[("price", {"item": "tea"})]), Reply("3 euros.")]
    model.script["Thanks"] = [Reply("Welcome.")]
    fails = last_prompt == "Break down"
    variables = exported(ENDPOINT, board=board) | {"OPENAI_API_KEY": MADE_UP_KEY}
    variables["OPENAI_BASE_URL"] = f"{model.url}/v1"
    if fails:
        # Each span then goes in a request of its own, before its parent.
        variables |= {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    source = example("Start the exporter", board) + example(heading, board)
    source += (HERE / f"frameworks/{program}_shop.py").read_text()
    with closing(Driver(program, program, user_home, project, **variables)) as agent:
        command = (str(INSTALLED / "frameworks/bin/python"), "-c", source, "Buy tea", last_prompt)
        assert agent.run("sh", "-c", '"$@" >&2; echo $?', "sh", *command).stdout == f"{int(fails)}\n"

    rows = {row["label"]: row for row in board.rows().values()}
    assert sorted(row["label"] for row in board.rows().values()) == ["finder", "shopper"]
    main, subagent = rows["shopper"]["id"], rows["finder"]["id"]
    outcome = "failed" if fails else "done"
    expect_row(board, main, chip="gpt-5", source="otel", status="idle", outcome=outcome, tests="failed", parent=None)
    expect_row(board, subagent, chip="gpt-5-mini", status="ended", outcome="done", parent=main, title="Find the price")
    assert usage_by_model(board) == model.usage_by_model()
    said = [event["summary"] for event in board.events(main) if event["kind"] in ("prompt", "message")]
    # The instrumentation of the OpenAI Agents SDK does not send the prompt of a request that failed.
    last_turn = ["Thanks", "Welcome."] if not fails else [] if program == "openai_agents" else [last_prompt]
    assert said == ["Buy tea", "Looking.", "Bought.", *last_turn]
    calls = [(event["kind"], event["tool"], event.get("ok")) for event in board.events(main) if "tool" in event]
    assert calls == [("tool", "price", False), ("test", "run_command", None), ("subagent", "ask_finder", True)]
    assert timeline(board, subagent) == [("prompt", None), ("tool", "price")]


def expect_one_family(board, model, session, flags, *, service, source, steps):
    def all_is_read():
        return not any(event["id"].startswith("otel-") for row in board.rows() for event in board.events(row))

    if not flags:
        eventually(all_is_read)
    # Gemini CLI's transcript does not say who opened it.
    label = service if flags else f"Session · {session[:8]}" if source == "gemini" else "Agent"
    expect_row(board, session, label=label, source=source, outcome="done", tests="failed", files=1, parent=None)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert [kind for kind, _ in timeline(board, session)] == steps
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, outcome="done")
    assert "The last OpenTelemetry request" in json.dumps(board.get("/api/doctor"))


@FOLLOWED
@pytest.mark.parametrize("api", [MessagesHandler])
def test_claude_code(claude, model, daemon, flags):
    board, cart = daemon.start(*flags), str(claude.project / "cart.py")
    errand = {"description": "Survey", "prompt": "Survey the code", "subagent_type": "Explore", "model": "haiku"}
    model.script["Fix the cart"] = [
        Reply("Looking.", [("Read", {"file_path": cart})]),
        Reply(calls=[("Edit", {"file_path": cart, "old_string": "1", "new_string": "2"})]),
        Reply(calls=[("Bash", {"command": TESTS})]),
        Reply(calls=[("Agent", errand | {"run_in_background": False})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("Read", {"file_path": cart})]), Reply("One file.")]
    claude.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": ["Bash", "Edit"]}}))
    session = claude.headless("Fix the cart", **exported(ENDPOINT, "Claude Code", board=board)).session
    steps = ["prompt", "read", "edit", "test", "subagent"]
    expect_one_family(board, model, session, flags, service="claude-code", source="claude", steps=steps)


@FOLLOWED
@pytest.mark.parametrize("api", [ResponsesHandler])
def test_codex(user_home, project, model, daemon, flags):
    board = daemon.start(*flags)
    patch = "*** Begin Patch\n*** Update File: cart.py\n@@\n-total = 1\n+total = 2\n*** End Patch\n"
    calls = (("apply_patch", patch), ("exec_command", {"cmd": TESTS, "login": False}))
    script = "\n".join(f"text(await tools.{name}({json.dumps(given)}));" for name, given in calls)
    errand = {"task_name": "survey", "message": "Survey the code", "fork_turns": "all"}
    model.script["Survey the code"] = [Reply("One file.")]
    model.script["Fix the cart"] = [
        Reply("Looking.", [("exec", script)]),
        Reply(calls=[("collaboration.spawn_agent", errand)]),
        Reply(calls=[("collaboration.wait_agent", {"timeout_ms": 20000})]),
        Reply("Fixed."),
    ]
    with closing(Codex("codex", "gpt-6.3-astra", user_home, project, model.url)) as codex:
        with (codex.folder / "config.toml").open("a") as config:
            config.write(example("Codex", board))
        session = codex.headless("Fix the cart")
    steps = ["prompt", "edit", "test", "subagent", "tool"]
    expect_one_family(board, model, session, flags, service="codex_exec", source="codex", steps=steps)


@FOLLOWED
@pytest.mark.parametrize("api", [GenerateHandler])
def test_gemini_cli(user_home, project, model, daemon, flags):
    board = daemon.start(*flags)
    edit = {"file_path": "cart.py", "instruction": "Raise it", "old_string": "1", "new_string": "2"}
    model.script["Fix the cart"] = [
        Reply("Looking.", [("replace", edit)]),
        Reply(calls=[("run_shell_command", {"command": TESTS})]),
        Reply(calls=[("invoke_agent", {"agent_name": "finder", "prompt": "Survey the code"})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("complete_task", {"result": "One file."})])]
    with closing(Gemini("gemini", user_home, project, model.url)) as gemini:
        session = gemini.headless("Fix the cart", **exported("Gemini CLI", board=board))
    steps = ["prompt", "edit", "test", "subagent"]
    expect_one_family(board, model, session, flags, service="gemini-cli", source="gemini", steps=steps)
