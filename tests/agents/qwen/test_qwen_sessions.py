"""What the board makes of Qwen Code's files and hooks, beyond what the conformance suite asks of every agent."""

import json
import os
import socket
import time

import pytest

from board.agents.catalog import AGENTS
from board.agents.qwen import installation, launch
from board.agents.qwen.spec import SPEC
from board.agents.shared.telemetry import Record
from board.receivers.tail.recognising import format_of
from tests.agents.feeding import story
from tests.agents.replaying import Recording, deliver, read_lines, shown, stamp, usage_by_model

S = "09e70000-0000-4000-8000-000000000001"
SHELL = "run_shell_command"


def said(text, **more):
    return {"type": "user", "message": {"parts": [{"text": text}]}} | more


def reply(*calls, text=""):
    parts = [{"functionCall": {"id": call_id, "name": name, "args": given}} for call_id, name, given in calls]
    return {"type": "assistant", "message": {"parts": [{"text": text}, *parts]}}


def result(call_id, text, status="success", display=""):
    response = {"id": call_id, "response": {"output" if status == "success" else "error": text}}
    summary = {"callId": call_id, "status": status, "resultDisplay": display}
    return {"type": "tool_result", "message": {"parts": [{"functionResponse": response}]}, "toolCallResult": summary}


def system(subtype, **payload):
    return {"type": "system", "subtype": subtype, "systemPayload": payload}


def report(name, prompt_id="########0", **more):
    return system("ui_telemetry", uiEvent={"event.name": f"qwen-code.{name}", "prompt_id": S + prompt_id} | more)


def ran(output, code=0, signal="0"):
    footer = f"Error: (none)\nExit Code: {code}\nSignal: {signal}\nProcess Group PGID: 7"
    return f"Command: pytest\nDirectory: (root)\nOutput: {output}\n{footer}"


GO, DONE, PYTEST = said("Go"), reply(text="Done."), reply(("c", SHELL, {"command": "pytest"}))
TOKENS = {"model": "m", "input_token_count": 10, "output_token_count": 5}


@pytest.fixture
def chats(user_home):
    (folder := user_home / ".qwen/projects/-shop/chats").mkdir(parents=True)
    return folder


@pytest.fixture
def read(engine, chats):
    """Writes a session, one line a second from 100 seconds ago, and gives its row."""

    def read(*lines):
        records = [
            {"uuid": f"u{place}", "parentUuid": f"u{place - 1}" if place else None, "sessionId": S, "cwd": "/srv/shop"}
            | {"timestamp": stamp(engine.now - 100 + place)}
            | line
            for place, line in enumerate(lines)
        ]
        assert read_lines(engine, "qwen", chats / f"{S}.jsonl", *records) == {}
        return engine.row(S)

    return read


def hook(engine, name, ago, **fields):
    deliver(engine, "qwen", {"hook_event_name": name, "session_id": S, "at": engine.now - ago} | fields)


@pytest.mark.parametrize(
    ("lines", "status", "outcome"),
    [
        ([DONE], "idle", "done"),
        ([PYTEST], "working", None),
        ([reply(("c", "ask_user_question", {"questions": [{"question": "Which?"}]}))], "waiting", None),
        ([PYTEST, result("c", "[Operation Cancelled] Reason: User did not allow", "cancelled")], "idle", "interrupted"),
        ([report("api_error", error_type="APIUserAbortError")], "idle", "interrupted"),
        ([report("api_error", status_code=401)], "idle", "failed"),
        ([report("api_error", status_code=503)], "working", None),
        ([report("api_error", status_code=503)] * 7, "idle", "failed"),
        ([report("api_error", status_code=429), DONE], "idle", "done"),
        ([DONE, report("api_error", "#memory-1#0", status_code=400, subagent_name="memory")], "idle", "done"),
        ([DONE, system("chat_compression"), system("rewind")], "idle", "done"),
        ([reply(("c", "agent", {})), result("c", "Background agent launched.\ntask_id: a-c"), DONE], "working", None),
    ],
)
def test_how_a_turn_stands(read, lines, status, outcome):
    row = read(GO, *lines)
    assert (row["status"], row["outcome"]) == (status, outcome)


def notice(body):
    text = f"<task-notification><task-id>bg_1</task-id><kind>shell</kind>{body}</task-notification>"
    return said(text, subtype="notification")


STARTED = result("c", "Background shell started.\nid: bg_1\npid: 7")


@pytest.mark.parametrize(
    ("lines", "ok", "tests"),
    [
        ([result("c", ran("(empty)"))], True, "passed"),
        ([result("c", ran("(empty)", 1))], False, "failed"),
        ([result("c", ran(ran("quoted"), 1) + "\n\nNote: this took long.")], False, "failed"),
        ([result("c", ran("(empty)", "(none)", "SIGKILL"))], False, "failed"),
        ([result("c", "Tool output was too large and has been truncated")], None, "unknown"),
        ([result("c", "Cut", "error", {"type": "shell_result", "exitCode": 1, "output": ""})], False, "failed"),
        ([STARTED], None, "unknown"),
        ([STARTED, notice("<status>completed</status><exit-code>0</exit-code>")], True, "passed"),
        ([STARTED, notice("<status>failed</status><result>exited with code 1</result>")], False, "failed"),
        ([STARTED, notice("<status>cancelled</status>")], None, "unknown"),
    ],
)
def test_the_exit_code_decides_a_command(engine, read, lines, ok, tests):
    row = read(GO, PYTEST, *lines, DONE)
    assert ([event.get("ok") for event in engine.events(S) if "cmd" in event], row["tests"]) == ([ok], tests)


def test_background_work_of_a_killed_run_does_not_keep_later_turns_working(read):
    launched = reply(("c", "agent", {})), result("c", "Background agent launched.\ntask_id: a-c")
    assert read(GO, *launched, DONE, GO, DONE)["outcome"] == "done"


def test_two_requests_with_one_id_both_count(engine, read):
    cached = report("api_response", response_id="chatcmpl-Q7dY9jMQCnyHiPtaLk8LSu", **TOKENS)
    read(GO, cached, DONE, GO, cached, DONE)
    assert usage_by_model(engine)["m"]["output"] == 10


def test_a_call_id_may_be_used_again(engine, read):
    read(GO, PYTEST, result("c", ran("", 1)), PYTEST, result("c", ran("")))
    assert [event["ok"] for event in engine.events(S) if "cmd" in event] == [False, True]


def test_only_typed_words_are_prompts(engine, read):
    reminded = {"parts": [{"text": "<system-reminder>Plan.</system-reminder>"}, {"text": "Go"}]}
    read(
        GO | {"message": reminded},
        said(
            "[While you worked]: Also this", subtype="mid_turn_user_message", systemPayload={"displayText": "Also this"}
        ),
        said("Check the build", subtype="cron"),
        said("<system-reminder>Only this.</system-reminder>"),
        system("slash_command", phase="invocation", rawCommand="/review 7", sentToModel=True),
        said("You are a reviewer."),
    )
    assert [event["detail"] for event in engine.events(S) if event["kind"] == "prompt"] == [
        "Go",
        "Also this",
        "/review 7",
    ]


@pytest.mark.parametrize(
    ("started_ago", "first", "label"),
    [(101, {}, "You"), (99.5, {}, "Session"), (None, {}, "Session"), (101, {"parentUuid": "lost"}, "Session")],
    ids=["opened in a terminal", "only resumed in one", "no terminal", "the start is lost"],
)
def test_who_opened_it(engine, read, chats, started_ago, first, label):
    if started_ago:
        (chats / f"{S}.runtime.json").write_text(json.dumps({"started_at": engine.now - started_ago}))
    assert read(GO | first, DONE, GO)["label"] == f"{label} · {S[:8]}"


def test_a_runtime_file_names_only_a_process_that_lives_here():
    run = {"pid": os.getpid(), "started_at": time.time(), "hostname": socket.gethostname()}
    assert installation.living_process(run) == {"pid": os.getpid(), "seen": run["started_at"]}
    assert installation.living_process(run | {"hostname": "a container"}) is None
    assert installation.living_process(run | {"started_at": 1}) is None


def test_an_unasked_helper_costs_tokens_but_gets_no_row(engine, read):
    helper = report("api_response", "#memory-1#0", subagent_name="memory", subagent_id="memory-1", **TOKENS)
    thoughts_apart = report("api_response", thoughts_token_count=3, total_token_count=18, **TOKENS)
    read(GO, thoughts_apart, DONE, helper)
    assert list(engine.rows()) == [S]
    assert usage_by_model(engine) == {"m": {"input": 20, "output": 13, "cacheRead": 0, "cacheWrite": 0}}


def test_old_subagents_that_run_together_are_not_given_each_others_task(engine, read):
    tasks = reply(("a", "agent", {"prompt": "First"}), ("b", "agent", {"prompt": "Second"}))
    answers = [report("api_response", f"#x{n}#0", subagent_name="general-purpose", **TOKENS) for n in (1, 2)]
    read(GO, tasks, *answers, result("a", "A"), result("b", "B"), DONE)
    children = {session: row["status"] for session, row in engine.rows().items() if row["parent"] == S}
    assert list(children.values()) == ["ended", "ended"]
    assert not any("detail" in event for child in children for event in engine.events(child))


@pytest.mark.parametrize(("lines", "outcome"), [([], "interrupted"), ([DONE], "done")], ids=["Esc", "the file is late"])
def test_an_idle_terminal_ends_a_turn_that_has_no_other_end(engine, read, lines, outcome):
    hook(engine, "UserPromptSubmit", 100.5, submitted_prompt="Go")
    hook(engine, "Notification", 98.5, notification_type="idle_prompt")
    assert read(GO, *lines)["outcome"] == outcome


def test_a_background_subagent_that_is_refused_never_waits(engine):
    run = Recording("qwen/background")
    run.read(engine)
    run.send_hooks(engine)
    [subagent] = engine.rows().keys() - {run.session}
    told = ["prompt: Touch it", "command: touch sub (denied)", "message: Touched.", "end: Finished"]
    assert story(shown(engine, subagent)) == told


def test_telemetry_gives_tokens_and_calls_but_no_row_for_a_subagent():
    def reported(name, **attributes):
        record = Record(f"qwen-code.{name}", {"session.id": S, "prompt_id": f"{S}#helper-c#0"} | attributes, 1, 1)
        return [report.event for report in SPEC.telemetry.read(record, [])]

    [request] = reported("api_response", subagent_name="helper", response_text="Its own words", **TOKENS)
    assert (request["session"], request["model"], request["usage"]["output"]) == (S, None, 5)
    [call] = reported("tool_call", function_name=SHELL, function_args='{"command": "pytest"}', status="success")
    assert (call["kind"], call["ok"]) == ("test", None)
    assert reported("interaction", **{"qwen-code.turn_status": "ok"})[0]["facts"]["outcome"] == "done"


def test_its_files_are_not_taken_for_claudes():
    for path in Recording("qwen/background").home.rglob("*.jsonl"):
        assert format_of(str(path), AGENTS) is SPEC.files


@pytest.mark.parametrize(
    ("options", "entrypoint"),
    [("", "terminal"), ("-m big -i Hello", "terminal"), ("Hello", ""), ("-p Hi", "headless"), ("--acp", "headless")],
)
def test_how_it_was_started(monkeypatch, options, entrypoint):
    monkeypatch.setattr(launch, "arguments_of", lambda _: ["node", "--expose-gc", "cli.js", *options.split()])
    monkeypatch.setattr(launch, "terminal_of", lambda _: "/dev/pts/1")
    assert launch.describe({})["entrypoint"] == entrypoint
