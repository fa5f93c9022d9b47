import asyncio
import json
import subprocess
import sys
import time

import pytest

from board.agents.catalog import AGENTS
from board.receivers.processes import Processes
from tests.agents.feeding import hook, send_hooks, story

BASH = {"tool_name": "Bash", "tool_input": {"command": "make"}}
ASKING = [hook("PreToolUse", tool_use_id="t", **BASH), hook("PermissionRequest", **BASH)]


@pytest.fixture
def agent(engine):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        engine.now = time.time()
        yield process
        process.kill()


def watcher(engine):
    """Each call looks for long enough to be sure, and gives the status."""
    processes = Processes(AGENTS, engine.registry, engine.ingest, lambda: True)

    def look(session="s"):
        for _ in range(3):
            asyncio.run(processes.check_all())
        return engine.row(session)["status"]

    return look


def write_status(user_home, engine, pid, status, session="s"):
    engine.now += 1
    record = {"pid": pid, "sessionId": session, "startedAt": time.time() * 1000}
    (user_home / ".claude/sessions").mkdir(parents=True, exist_ok=True)
    path = user_home / f".claude/sessions/{pid}.json"
    path.write_text(json.dumps(record | {"status": status, "statusUpdatedAt": engine.now * 1000}))
    return path


def test_a_session_lives_and_ends_with_its_process(engine, agent):
    send_hooks(engine, hook("SubagentStart", agent_id="x", agent_type="Explore"), *ASKING, pid=agent.pid, pane="%3")
    look = watcher(engine)
    look()
    engine.now += 2 * 86400
    assert look() == "waiting"
    agent.kill()
    agent.wait()
    assert (look(), look("agent-x")) == ("ended", "ended")
    assert story(engine.restart("without cache").events())[0] == "command: make (unfinished)"
    engine.now += 5
    engine.post(kind="prompt")
    assert watcher(engine)() == "working"


def test_a_pid_that_was_reused_while_the_daemon_was_down_is_gone(engine, agent):
    engine.now -= 3600
    send_hooks(engine, *ASKING, pid=agent.pid)
    last = engine.row()["last"]
    engine.now += 3600
    assert watcher(engine.restart())() == "ended"
    assert engine.row()["last"] == pytest.approx(last, abs=0.01)


@pytest.mark.parametrize("elsewhere", [{"host": "another-machine"}, {"pidns": "1"}])
def test_a_pid_from_elsewhere_says_nothing(engine, agent, elsewhere):
    send_hooks(engine, *ASKING, pid=2**22 + 1, **elsewhere)
    assert watcher(engine)() == "waiting"


def test_the_status_file_shows_an_approval_in_the_terminal(engine, agent, user_home):
    write_status(user_home, engine, agent.pid, "busy")
    send_hooks(engine, *ASKING, pid=agent.pid)
    look = watcher(engine)
    assert look() == "waiting"
    write_status(user_home, engine, agent.pid, "busy")
    assert (look(), engine.row()["running"]) == ("working", "make")


def test_with_no_hooks_the_status_file_gives_waits_and_ends(engine, agent, user_home):
    engine.post(kind="prompt")
    look = watcher(engine)
    for said, status in [("waiting", "waiting"), ("busy", "working"), ("idle", "idle")]:
        write_status(user_home, engine, agent.pid, said)
        assert look() == status
    engine.post("cleared", kind="prompt")
    path = write_status(user_home, engine, agent.pid, "busy", "cleared")
    assert (look(), look("cleared")) == ("ended", "working")
    path.write_text("{")
    assert look("cleared") == "working"
    for session, statuses in [("s", ("idle", "ended")), ("cleared", ("ended", "idle"))]:
        engine.now += 10
        write_status(user_home, engine, agent.pid, "idle", session)
        assert (look(), look("cleared")) == statuses


PROMPT = hook("UserPromptSubmit", prompt="Go")
SUBAGENT = hook("SubagentStart", agent_id="x", agent_type="Explore")


@pytest.mark.parametrize("daemon_was_down", [False, True])
def test_a_process_died_only_if_it_went_in_the_middle_of_a_turn(engine, agent, daemon_was_down):
    stories = {
        "working": ([PROMPT], "died"),
        "waiting": (ASKING, "died"),
        "delegating": ([PROMPT, SUBAGENT, hook("Stop")], "died"),
        "resting": ([PROMPT, hook("Stop")], None),
        "serving": ([PROMPT, hook("Stop", background_tasks=[{"status": "running"}])], None),
        "closed": ([PROMPT, hook("SessionEnd")], None),
    }
    for session, (payloads, _) in stories.items():
        send_hooks(engine, *(payload | {"session_id": session} for payload in payloads), pid=agent.pid)
    look = watcher(engine)
    if daemon_was_down:
        engine.now += 3 * 86400
        look = watcher(engine.restart())
    else:
        look("working")
    agent.kill()
    agent.wait()
    for session, (_, outcome) in (stories | {"agent-x": ([], "died")}).items():
        assert look(session) == "ended"
        assert engine.events(session)[-1].get("facts", {}).get("outcome") == outcome, session


def test_a_session_that_another_process_resumes_during_a_check_is_not_ended(engine, agent, monkeypatch):
    send_hooks(engine, *ASKING, pid=2**22 + 1)
    processes = Processes(AGENTS, engine.registry, engine.ingest, lambda: True)
    asyncio.run(processes.check_all())

    async def resume_in_the_pause(items):
        engine.now += 1
        send_hooks(engine, hook("UserPromptSubmit", prompt="Go on"), pid=agent.pid)
        for item in items:
            yield item

    monkeypatch.setattr("board.receivers.processes.in_slices", resume_in_the_pause)
    asyncio.run(processes.check_all())
    assert engine.row()["status"] == "working"
