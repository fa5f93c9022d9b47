"""What the board makes of Copilot CLI's files and hooks, beyond what the conformance suite asks of every agent."""

import os
import subprocess
import uuid

import pytest

from board.agents.copilot import installation, launch
from tests.agents.feeding import story
from tests.agents.replaying import Recording, deliver, read_lines, shown, stamp, usage_by_model

S = "c0911070-0000-4000-8000-000000000001"
STARTUP = ("session.model_change", {"source": "startup", "newModel": "m"})
PROMPT = ("user.message", {"content": "Go"})
END = ("assistant.turn_end", {})
DONE = [("assistant.message", {"content": "Done.", "toolRequests": []}), END]


@pytest.fixture
def read(engine, user_home):
    """Writes a session from (type, data) or (type, data, agent), one line a second, and gives its row."""

    def read(*lines, name=f"{S}/events.jsonl"):
        start = {"sessionId": S, "copilotVersion": "1", "selectedModel": "m", "context": {"cwd": str(user_home)}}
        records = [
            {"type": kind, "data": data, "id": str(uuid.UUID(int=place)), "timestamp": stamp(engine.now - 100 + place)}
            | ({"agentId": agent[0]} if agent else {})
            for place, (kind, data, *agent) in enumerate([("session.start", start), *lines])
        ]
        assert read_lines(engine, "copilot", user_home / ".copilot/session-state" / name, *records) == {}
        return engine.row(S)

    return read


def system(text="", client="github/cli"):
    metadata = {"variables": {"gitCommitTrailer": {"clientName": client}}}
    return "system.message", {"role": "system", "content": text, "metadata": metadata}


def call(name, arguments, call_id="c"):
    return "tool.execution_start", {"toolCallId": call_id, "toolName": name, "arguments": arguments}


def result(text, call_id="c"):
    return "tool.execution_complete", {"toolCallId": call_id, "success": True, "result": {"content": text}}


def asks(call_id="c", **more):
    request = {"kind": "shell", "toolCallId": call_id, "fullCommandText": "pytest"}
    return "permission.requested", {"requestId": call_id, "permissionRequest": request} | more


def answered(kind, call_id="c"):
    return "permission.completed", {"requestId": call_id, "result": {"kind": kind}}


def error(cause):
    return "session.error", {"errorType": cause, "message": "Oh"}


PYTEST = call("bash", {"command": "pytest"})
STILL_RUNNING = result("3 passed\n<command with shellId: 7 is still running after 30 seconds. Wait for it.>")
READ_SHELL = call("read_bash", {"shellId": "7"}, "r")
ROWS = {
    "the terminal UI": ([STARTUP, PROMPT, system()], {"label": "You · c0911070"}),
    "an ACP client": ([STARTUP, PROMPT, system(client="github/acp")], {"label": "Session · c0911070"}),
    "no sign of the opener": ([PROMPT, system()], {"label": "Session · c0911070"}),
    "headless": ([STARTUP, PROMPT, system("in non-interactive mode")], {"label": "Agent"}),
    "resumed headless": (
        [STARTUP, PROMPT, system(), ("session.resume", {}), PROMPT, system("non-interactive mode")],
        {"label": "You · c0911070"},
    ),
    "resumed elsewhere": ([("session.resume", {"context": {"cwd": "/other", "branch": "b"}})], {"branch": None}),
    "between requests": ([PROMPT, ("assistant.message", {"toolRequests": [{}]}), END], {"status": "working"}),
    "calls in an earlier chunk": (
        [PROMPT, ("assistant.message", {"toolRequests": [{}]}), ("assistant.message", {"chunkIndex": 1}), END],
        {"status": "working"},
    ),
    "done": ([PROMPT, *DONE], {"status": "idle", "outcome": "done"}),
    "autopilot done": ([PROMPT, ("session.task_complete", {"success": True}), END], {"outcome": "done"}),
    "interrupted": ([PROMPT, PYTEST, END, ("abort", {})], {"outcome": "interrupted"}),
    "quit in a call": ([PROMPT, PYTEST, ("session.shutdown", {})], {"status": "ended", "outcome": "interrupted"}),
    "a model error": ([PROMPT, END, error("quota")], {"outcome": "failed"}),
    "an MCP error": ([PROMPT, error("mcp")], {"status": "working"}),
    "an error after the turn": ([PROMPT, *DONE, error("authentication")], {"outcome": "done"}),
    "asking": ([PROMPT, PYTEST, asks()], {"waitingFor": "wants to run pytest"}),
    "asking before the call is written": ([PROMPT, asks(), PYTEST], {"waitingFor": "wants to run pytest"}),
    "allowed": ([PROMPT, PYTEST, asks(), answered("approved")], {"status": "working"}),
    "refused": ([PROMPT, PYTEST, asks(), answered("denied-interactively-by-user")], {"status": "working"}),
    "decided by a hook": ([PROMPT, PYTEST, asks(resolvedByHook=True)], {"status": "working"}),
    "nobody to ask": ([PROMPT, system("non-interactive mode"), PYTEST, asks()], {"status": "working"}),
    "a question": ([PROMPT, call("ask_user", {"question": "Red?"})], {"waitingFor": 'asks "Red?"'}),
    "a plan": ([PROMPT, call("exit_plan_mode", {})], {"waitingFor": "wants its plan approved"}),
    "an old exit code": ([PROMPT, PYTEST, result("<exited with exit code 1>")], {"tests": "failed"}),
    "no exit code": ([PROMPT, PYTEST, result("")], {"tests": "unknown"}),
    "a slow test": ([PROMPT, PYTEST, STILL_RUNNING, *DONE], {"status": "working"}),
    "a slow test that fails": (
        [PROMPT, PYTEST, STILL_RUNNING, READ_SHELL, result("1 failed\n<shellId: 7 completed with exit code 1>", "r")],
        {"tests": "failed"},
    ),
    "a patch": (
        [call("apply_patch", "*** Begin Patch\n*** Add File: a\n+1\n*** Delete File: b\n*** End Patch"), result("")],
        {"files": 2},
    ),
    "the old editor": ([call("str_replace_editor", {"command": "create", "path": "a"}), result("")], {"files": 1}),
}


@pytest.mark.parametrize(("lines", "expected"), ROWS.values(), ids=ROWS)
def test_the_row(read, lines, expected):
    row = read(*lines)
    assert {name: row[name] for name in expected} == expected


def test_machine_text_is_no_prompt(read, engine):
    messages = [
        {"content": "Use this skill", "source": "skill-pdf"},
        {"content": "Check the build", "source": "schedule-1"},
        {"content": "Go on", "isAutopilotContinuation": True},
        {"content": "<system_notification>\nIt ended.\n</system_notification>"},
        {"content": "Mine", "source": "user", "transformedContent": "<current_datetime/> Mine"},
    ]
    read(*(("user.message", message) for message in messages))
    assert [event["detail"] for event in engine.events(S) if event["kind"] == "prompt"] == ["Mine"]


def test_a_call_id_that_is_used_twice_gives_two_calls(read, engine):
    read(PYTEST, result("<exited with exit code 1>"), PYTEST, result("<exited with exit code 0>"))
    assert story(shown(engine, S))[1:] == ["test: pytest (failed)", "test: pytest"]


def reply(output):
    return "assistant.message", {"content": "Hi", "outputTokens": output}


def shutdown(given, output, model="m"):
    return "session.shutdown", {"modelMetrics": {model: {"usage": {"inputTokens": given, "outputTokens": output}}}}


RESUME = ("session.resume", {})
RECORD = ("session.usage_record", {"usage": {"model": "m", "inputTokens": 100, "outputTokens": 10}})
TOKENS = {
    "totals of each run": ([reply(10), shutdown(100, 10), RESUME, reply(20), shutdown(300, 20)], (400, 30)),
    "running totals": ([reply(10), shutdown(100, 10), RESUME, reply(20), shutdown(300, 30)], (300, 30)),
    "a run that was killed": ([reply(10), RESUME, reply(20), shutdown(300, 20)], (300, 30)),
    "totals under another model": ([reply(10), shutdown(100, 10, "other")], (100, 10)),
    "an upgrade": ([reply(5), shutdown(50, 5), RESUME, RECORD, reply(10), shutdown(150, 15)], (150, 15)),
}


@pytest.mark.parametrize(("lines", "expected"), TOKENS.values(), ids=TOKENS)
def test_tokens_of_older_releases(read, engine, lines, expected):
    read(*lines, name=f"{S}.jsonl")
    totals = usage_by_model(engine).values()
    assert tuple(sum(total[name] for total in totals) for name in ("input", "output")) == expected


def test_an_interrupt_ends_a_subagent_of_an_older_release(read, engine):
    started = ("subagent.started", {"toolCallId": "c", "agentName": "explore"})
    said = ("assistant.message", {"parentToolCallId": "c", "content": "Looking.", "toolRequests": [{}]})
    read(PROMPT, call("task", {"prompt": "Look"}), started, said, ("abort", {}))
    assert story(shown(engine, f"{S}-c")) == ["prompt: Look", "message: Looking.", "end: Interrupted"]
    assert engine.row(f"{S}-c")["parent"] == S


def test_a_fork_leaves_the_tokens_and_the_subagent_with_the_original(engine):
    recording = Recording("copilot/fork")
    recording.read(engine)
    fork, original, subagent = (engine.row(session) for session in sorted(recording.expected["sessions"]))
    assert (fork["title"], fork["usage"]["output"], fork["label"][:3]) == ("Cart work (fork)", 55, "You")
    assert (subagent["parent"], subagent["usage"]["output"]) == (original["id"], 46)


def test_which_files_are_sessions():
    names = ["a/events.jsonl", "a.jsonl", "a/files/events.jsonl", "a/notes.jsonl", "a/workspace.yaml"]
    assert [name for name in names if installation.is_transcript(f"/h/session-state/{name}")] == names[:2]


def test_a_lock_names_the_process_unless_it_may_be_another_machines(user_home):
    folder = user_home / ".copilot/session-state" / S
    folder.mkdir(parents=True)
    with subprocess.Popen(["true"]) as dead:
        (folder / f"inuse.{dead.pid}.lock").touch()

    def pid(cwd, opened_at=0):
        return (installation.process_of(str(folder / "events.jsonl"), cwd, opened_at) or {}).get("pid")

    assert [pid(str(user_home)), pid("/not/here"), pid(str(user_home), opened_at=4e9)] == [dead.pid, None, None]
    (folder / f"inuse.{os.getpid()}.lock").touch()
    assert pid("/not/here") == os.getpid()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("-p Go", "headless"), ("-sp Go", "headless"), ("--acp", "headless"), ("--plan -s", "terminal")],
)
def test_how_it_was_started(monkeypatch, arguments, expected):
    monkeypatch.setattr(launch, "arguments_of", lambda _: ["copilot", *arguments.split()])
    monkeypatch.setattr(launch, "terminal_of", lambda _: "/dev/pts/1")
    assert launch.describe({})["entrypoint"] == expected


def test_hooks_alone_show_a_wait_and_its_end(engine):
    def status_after(**payload):
        engine.now += 1
        deliver(engine, "copilot", {"sessionId": S} | payload, entrypoint="terminal")
        return engine.row(S)["status"]

    steps = [
        ({"prompt": "Go"}, "working"),
        ({"source": "new"}, "working"),  # older releases send the start after the prompt
        ({"notification_type": "permission_prompt", "message": "Run command: ls"}, "waiting"),
        ({"toolName": "bash", "toolResult": {}}, "working"),
        ({"prompt": "A subagent's task", "sessionId": "toolu_1"}, "working"),
        ({"stopReason": "end_turn"}, "idle"),
        ({"reason": "complete"}, "idle"),
        ({"reason": "user_exit"}, "ended"),
    ]
    assert [status_after(**payload) for payload, _ in steps] == [status for _, status in steps]
    assert [row["label"] for row in engine.rows().values()] == ["You · c0911070"]


@pytest.mark.parametrize(
    ("transcript", "rows"),
    [(None, 0), (f"/projects/me/.copilot/session-state/{S}/events.jsonl", 0), (f"/h/projects/-shop/{S}.jsonl", 1)],
)
def test_claudes_hook_makes_no_row_when_copilot_runs_it(engine, transcript, rows):
    payload = {"hook_event_name": "SessionStart", "session_id": S, "timestamp": stamp(engine.now)}
    deliver(engine, "claude", payload | {"transcript_path": transcript})
    assert len(engine.rows()) == rows


def test_a_wrong_time_on_the_first_line_does_not_make_the_session_a_fork(engine, user_home):
    start = {"type": "session.start", "id": "a", "timestamp": stamp(engine.now + 10**6), "data": {"sessionId": S}}
    reply = {"type": DONE[0][0], "data": DONE[0][1], "id": "b", "timestamp": stamp(engine.now), "agentId": "helper"}
    read_lines(engine, "copilot", user_home / ".copilot/session-state" / S / "events.jsonl", start, reply)
    assert [event["detail"] for event in engine.events(f"{S}-helper")] == ["Done."]
