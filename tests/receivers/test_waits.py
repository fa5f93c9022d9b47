"""A session waits exactly while its dialog does, whatever its hooks leave out and whatever the clock does."""

import asyncio
import json
import subprocess
import sys
import time
from urllib.parse import urlencode

import psutil
import pytest

from board.agents.catalog import AGENTS
from board.agents.spec import SharedServer
from board.engine.approvals import Answer
from board.model.masking import Masker
from board.model.permission import Proposal
from board.receivers.hooks import Hooks
from board.receivers.open_waits import runs_command
from board.receivers.processes import Processes
from tests.agents.feeding import hook, line, read_transcript, send_hooks, tool_result, tool_use
from tests.inprocess import RESTARTS
from tests.receivers.test_processes import ASKING, BASH, PROMPT, watcher, write_status
from tests.support import json_lines

SLEEP = {"tool_name": "Bash", "tool_input": {"command": "sleep 20"}}
ASKS_TO_SLEEP = {
    "codex": [hook("PreToolUse", tool_use_id="t", **SLEEP), hook("PermissionRequest", **SLEEP)],
    "gemini": [
        hook("Notification", notification_type="ToolPermission", details={"type": "exec", "command": command})
        for command in ("sleep 20", "make")  # it asks about a reply's calls together, in any order
    ],
}
STARTS_WHAT_IT_IS_TOLD = """
import json, os, subprocess, sys
for order in sys.stdin:
    script, variables = json.loads(order)
    subprocess.Popen(["sh", "-c", script], env=os.environ | variables, stdin=subprocess.DEVNULL)
    print(flush=True)
"""


@pytest.fixture
def agent(engine):
    """A process that stands for an agent CLI. `start` gives it a child."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-S", "-c", STARTS_WHAT_IT_IS_TOLD], **pipes) as process:

        def start(script, **variables):
            print(json.dumps([script, variables]), file=process.stdin)
            process.stdout.readline()

        process.start, engine.now = start, time.time()
        yield process
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()


def deliver(hooks, source, payload, was_spooled=False, **context):
    body = json.dumps({"session_id": "s"} | payload).encode()
    asyncio.run(hooks.deliver(source, body, urlencode(context), was_spooled=was_spooled))


def write_transcript(engine, tmp_path, *lines):
    (tmp_path / "s.jsonl").write_text(json_lines(*lines))
    read_transcript(engine, tmp_path / "s.jsonl")


def deny_on_the_board(engine, _tmp_path):
    async def deny():
        approvals = engine.parts.approvals
        asking = asyncio.create_task(approvals.ask("s", "wait-t", Proposal("Bash", {})))
        await asyncio.sleep(0)
        approvals.answer(approvals.questions()[0].id, Answer(False, "", "owner"))
        await asking

    asyncio.run(deny())


def refusal_in_the_transcript(engine, tmp_path):
    refusal = tool_result("t", "The user doesn't want to proceed", is_error=True)
    call = line("assistant", tool_use("t", command="make"), engine.events()[1]["ts"])
    write_transcript(engine, tmp_path, call, line("user", refusal, engine.now))


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (lambda engine, _: send_hooks(engine, hook("Interrupt", reason="permission_denied")), "idle"),
        (deny_on_the_board, "working"),
        (refusal_in_the_transcript, "working"),
    ],
)
def test_an_outdated_status_file_raises_no_second_wait(engine, agent, user_home, tmp_path, answer, status):
    send_hooks(engine, PROMPT, *ASKING, pid=agent.pid)
    write_status(user_home, engine, agent.pid, "waiting")
    look = watcher(engine)
    assert look() == "waiting"
    engine.now += 30
    answer(engine, tmp_path)
    assert look() == status
    engine.now += 5
    write_status(user_home, engine, agent.pid, "waiting")  # another dialog, for which no hook exists
    assert look() == "waiting"


@pytest.mark.parametrize(
    ("source", "script", "variables"),
    [
        ("codex", "exec sleep 21", {"CODEX_TOOL_CALL_ID": "t"}),
        ("codex", "sleep 20", {}),
        ("gemini", "true; { sleep 20; }; exit", {}),
    ],
)
def test_only_the_start_of_its_own_command_ends_a_wait(engine, agent, source, script, variables):
    engine.registry.clock = time.time
    agent.start("sleep 0.2; sleep 20; true")  # a background job, which runs the same words during the wait
    time.sleep(0.1)
    hooks, look = Hooks(AGENTS, engine.parts), watcher(engine)
    for payload in ASKS_TO_SLEEP[source]:
        deliver(hooks, source, payload, at=time.time(), pid=agent.pid)
    agent.start("sleep 200; true")
    agent.start("echo sleep 20 >/dev/null; sleep 30")
    if source == "codex":
        agent.start("sleep 20", CODEX_TOOL_CALL_ID="another")
    time.sleep(0.2)
    assert look() == "waiting"

    before = time.time()
    agent.start(script, **variables)
    after = time.time()
    assert look() == "working"
    assert engine.restart("without cache").row()["status"] == "working"
    engine.post(kind="idle", ts=after + 20)
    asked = next(event["ts"] for event in engine.events() if event["kind"] == "wait")
    waited = sum(seconds for _, seconds in engine.registry.opened("s").log.stats.waits)
    assert before - 0.1 <= asked + waited <= time.time()


@pytest.mark.parametrize(
    ("arguments", "command", "is_it"),
    [
        (["bash", "-lc", "make && make test"], "make && make test", True),
        (["bash", "-c", "shopt -u dotglob\n(\nmake\n)\nexit"], "make", True),
        (["/usr/bin/node", "/usr/bin/npm", "test", "a b"], "cd web && CI=1 npm test 'a b'", True),
        (["sh", "-c", "PASSWORD=correct-horse-battery ./go"], "PASSWORD=correct-horse-battery ./go", True),
        (["sh", "-c", "exec >/dev/null; python hook.py"], "python", False),
        (["make", "test"], "make", False),
        (["pgrep", "-f", "make"], "make", False),
        (["sh"], "echo 'unclosed", False),
        ([], "make", False),
    ],
)
def test_which_processes_are_a_command(arguments, command, is_it):
    mask = Masker().text
    assert runs_command(arguments, mask(command), mask) == is_it


def test_a_wait_in_a_shared_server_says_how_to_reattach(engine, agent):
    terminals = {11, 12}
    shared = SharedServer(lambda _: psutil.Process(agent.pid), lambda *_: set(terminals))
    specs = [spec._replace(shared_server=shared) for spec in AGENTS if spec.shared_server]
    processes, hooks = Processes(specs, engine.registry, engine.ingest, lambda: True), Hooks(specs, engine.parts)

    def look():
        for _ in range(3):
            asyncio.run(processes.check_all())
        return engine.row()["status"], *(warning["text"] for warning in engine.row()["warnings"])

    for payload in ASKS_TO_SLEEP["codex"]:
        deliver(hooks, "codex", payload, at=engine.now)
    assert look() == ("waiting",)
    terminals.pop()
    assert look() == ("waiting", "A Codex CLI window in its folder was closed. If it was this one, run: codex resume s")
    terminals.pop()
    assert look()[1].endswith("it still waits. To answer, run: codex resume s")
    terminals.add(13)
    assert look() == ("waiting",)
    agent.kill()
    agent.wait()
    assert (look(), engine.row()["outcome"]) == (("ended",), "died")


def test_a_session_is_held_up_until_its_next_activity(engine):
    engine.post(kind="prompt")
    engine.post(summary="Rate limited (429), retrying", facts={"heldUp": True})
    engine.post(kind="usage")
    assert engine.restart().row()["warnings"] == [{"kind": "heldUp", "text": "Held up: Rate limited (429), retrying"}]
    engine.post(kind="message")
    assert engine.row()["warnings"] == []


@pytest.mark.parametrize("whose", ["this machine's", "the sender's"])
@pytest.mark.parametrize("transcript_comes", ["first", "last"])
def test_live_hooks_win_by_arrival_after_the_clock_is_set_back(engine, tmp_path, whose, transcript_comes):
    hooks, behind, lines = Hooks(AGENTS, engine.parts), 0, []

    def happen(payload, *content, seconds=1):
        engine.now += seconds
        if content:
            lines.append(line(*content, engine.now - behind - 0.05))
        if lines and transcript_comes == "first":
            write_transcript(engine, tmp_path, *lines)
        deliver(hooks, "claude", payload, at=engine.now - behind)
        if lines:
            write_transcript(engine, tmp_path, *lines)
        return engine.row()["status"]

    happen(hook("UserPromptSubmit", prompt="Look"), "user", "Look")
    assert happen(hook("Stop")) == "idle"
    if whose == "the sender's":
        behind = 120
    else:
        engine.now -= 120
    assert happen(PROMPT, "user", "Go") == "working"
    happen(ASKING[0], "assistant", tool_use("t", command="make"))
    assert happen(ASKING[1]) == "waiting"
    assert {engine.restart(how).row()["status"] for how in RESTARTS} == {"waiting"}
    hooks = Hooks(AGENTS, engine.parts)
    assert happen(hook("PostToolUse", tool_use_id="t", **BASH), "user", tool_result("t")) == "working"
    assert happen(hook("Stop"), seconds=113) == "idle"  # the clock has nearly caught up
    assert happen(hook("UserPromptSubmit", prompt="More"), "user", "More", seconds=10) == "working"
    assert [event["kind"] for event in engine.events()] == "prompt idle prompt command wait idle prompt".split()
    assert engine.events()[-1]["ts"] == pytest.approx(engine.now - behind, abs=0.1)


@pytest.mark.parametrize(
    ("seconds_old", "how"),
    [(120, {"was_spooled": True}), (120, {"late": 1}), (1, {})],
    ids=["spool", "courier", "race"],
)
def test_a_hook_that_is_merely_late_takes_its_true_place(engine, seconds_old, how):
    hooks = Hooks(AGENTS, engine.parts)
    for payload in ASKING:
        deliver(hooks, "claude", payload, at=engine.now)
    deliver(hooks, "claude", PROMPT, at=engine.now - seconds_old, **how)
    assert (engine.row()["status"], engine.events()[0]["kind"]) == ("waiting", "prompt")


def test_a_slow_board_keeps_the_order_of_hooks_after_the_clock_is_set_back(engine):
    """A hook that gets no reply in time spools its payload, which may thus come late, or twice."""
    hooks = Hooks(AGENTS, engine.parts)
    deliver(hooks, "claude", hook("Stop"), at=engine.now)
    engine.now -= 120
    deliver(hooks, "claude", ASKING[0], at=engine.now - 1)
    deliver(hooks, "claude", ASKING[1], at=engine.now)
    deliver(hooks, "claude", PROMPT, was_spooled=True, at=engine.now - 2)
    deliver(hooks, "claude", ASKING[1], was_spooled=True, at=engine.now)
    assert [event["kind"] for event in engine.events()] == ["idle", "prompt", "command", "wait"]
    assert engine.row()["status"] == "waiting"


def test_a_subagents_dialog_is_one_wait(engine, agent, user_home):
    asking = (payload | {"agent_id": "x", "agent_type": "Explore"} for payload in ASKING)
    send_hooks(engine, PROMPT, *asking, pid=agent.pid)
    write_status(user_home, engine, agent.pid, "waiting")
    look = watcher(engine)
    assert (look(), look("agent-x")) == ("working", "waiting")
