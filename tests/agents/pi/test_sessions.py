"""Pi's session files and its extension's payloads, in the cases that the recordings lack."""

import pytest

from board.agents.pi.installation import transcript_folders
from board.agents.pi.prompts import typed_text
from tests.agents.feeding import story
from tests.agents.replaying import Recording, deliver, read_lines, shown, stamp

USAGE = {"input": 10, "output": 5, "cost": {"total": 0.25}}


def message(role, content="", **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def reply(text="", stop="stop", **fields):
    return message("assistant", [{"type": "text", "text": text}], stopReason=stop, model="house-model", **fields)


def call(name="bash", stop="toolUse", **arguments):
    return message(
        "assistant", [{"type": "toolCall", "id": "c", "name": name, "arguments": arguments}], stopReason=stop
    )


def result(text, name="bash", **fields):
    return message("toolResult", [{"type": "text", "text": text}], toolCallId="c", toolName=name, **fields)


@pytest.fixture
def read(engine, tmp_path):
    """Writes a session that starts with the prompt "Go". The lines get the ids 1, 2, ... and follow each other."""

    def read(*lines):
        start = engine.now - 60
        header = {"type": "session", "id": "s", "cwd": "/shop", "timestamp": stamp(start)}
        chained = [
            {"id": str(n), "parentId": str(n - 1), "timestamp": stamp(start + n)} | line
            for n, line in enumerate([message("user", "Go"), *lines])
        ]
        assert read_lines(engine, "pi", tmp_path / "s.jsonl", header, *chained) == {}
        return engine.row("s")

    return read


FAILED = reply(stop="error", errorMessage="429")
RETRY = {"type": "context_edit", "targetId": "1", "replacement": None}
DONE = ["message: Hi", "idle: Finished its turn"]
TURNS = {
    "error": ([FAILED], ["error: 429"], "failed"),
    "retry": ([FAILED, RETRY], ["other: Retrying after: 429"], None),
    "recovery": ([FAILED, RETRY, reply("Hi")], ["other: Retrying after: 429", *DONE], "done"),
    "cut off": ([reply(stop="length")], ["error: The reply was cut off at its length limit"], "failed"),
    "aborted before its call ran": ([call(stop="aborted", command="ls")], ["idle: Interrupted"], "interrupted"),
    "stop with a call": ([call(stop="stop", command="ls")], ["command: ls"], None),
    "a provider repeats a call's id": (
        [call(command="ls"), result("Blocked by user", isError=True), call(command="pwd"), result("/")],
        ["command: ls (denied)", "command: pwd"],
        None,
    ),
    "compaction between turns": (
        [reply("Hi"), {"type": "compaction", "summary": "So far"}],
        [*DONE, "session: Compacted the conversation"],
        "done",
    ),
    "another branch": (
        [FAILED, RETRY, message("user", "Again") | {"parentId": None}],
        ["other: Retrying after: 429", "session: Went back to an earlier point", "prompt: Again"],
        None,
    ),
    "no prompts": (
        [
            reply("Hi"),
            message("bashExecution", command="ls"),
            {"type": "custom_message", "content": "Plan mode is on", "display": True},
            {"type": "custom_message", "content": "For the model", "display": False},
        ],
        [*DONE, "session: ! ls", "session: Plan mode is on"],
        "done",
    ),
}


@pytest.mark.parametrize("name", TURNS)
def test_how_a_turn_goes(engine, read, name):
    lines, expected, outcome = TURNS[name]
    row = read(*lines)
    assert (story(shown(engine, "s"))[1:], row["outcome"]) == (expected, outcome)
    assert [warning["kind"] for warning in row["warnings"]] == ["heldUp"] * (name == "retry")


@pytest.mark.parametrize(
    ("output", "is_error", "exit_code", "verdict"),
    [
        ("Command exited with code 1", False, 0, "passed"),
        ("Permission denied\n\nCommand exited with code 2", True, 2, "failed"),
        ("..\n\nCommand timed out after 5 seconds", True, None, "unknown"),
        ("..\n\nCommand aborted", True, None, "unknown"),
        ("Blocked by user", True, None, None),
    ],
)
def test_only_a_real_exit_status_decides_a_test_run(engine, read, output, is_error, exit_code, verdict):
    row = read(call(command="make test"), result(output, isError=is_error))
    assert (engine.events("s")[-1]["facts"].get("exitCode"), row["tests"]) == (exit_code, verdict)


def test_a_scripts_edits_count_and_so_does_usage_outside_replies(read):
    edits = [{"name": "write", "arguments": {"path": path, "content": "x"}, "status": "ok"} for path in "ab"]
    row = read(
        reply("Hi", usage=USAGE),
        call("codemode"),
        result("", "codemode", nestedCalls={"calls": edits}, usage=USAGE),
        *({"type": kind, "usage": USAGE} for kind in ("usage", "compaction", "branch_summary")),
        {"type": "session_info", "name": "Shop work"},
    )
    assert (row["files"], row["usage"]["input"], row["cost"], row["title"]) == (2, 50, 1.25, "Shop work")


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ('<skill name="pdf" location="/s/SKILL.md">\nSteps\n</skill>\n\nRead it', "/skill:pdf Read it"),
        ('<file name="/a">\nx\n</file>\n<file name="/b"></file>\nCompare', "@/a @/b Compare"),
        ('<file name="a"> is never closed', '<file name="a"> is never closed'),
    ],
)
def test_a_prompt_is_shown_as_typed(stored, typed):
    assert typed_text(stored) == typed


def test_the_recorded_commands_and_edit(engine):
    Recording("pi/basic").read(engine)
    [(session, row)] = engine.rows().items()
    events = engine.events(session)
    assert [event["ok"] for event in events if "cmd" in event] == [False, True, True]
    assert [event["file"] for event in events if "diff" in event] == ["/srv/demo/shop/cart.py"]
    assert (row["label"].split()[0], row["chip"], row["outcome"]) == ("Session", "glm-4.6", "done")


def test_a_dialog_waits_until_it_closes_and_leaves_the_status_as_it_was(engine):
    def send(name, **fields):
        engine.now += 1
        deliver(engine, "pi", {"hook_event_name": name, "session_id": "s", **fields}, entrypoint="terminal")
        return engine.row("s")["status"]

    assert [send("start"), send("dialog", title="Trust?"), send("dialog_closed")] == ["idle", "waiting", "idle"]
    send("prompt", prompt="Go")
    send("reply", message=call(command="ls")["message"] | {"timestamp": 5})
    assert [send("dialog", call="c", called_at=5), send("dialog_closed")] == ["waiting", "working"]
    assert send("settled", aborted=True, message={"stopReason": "pending"}) == "idle"
    assert (engine.row("s")["label"], engine.row("s")["outcome"]) == ("You · s", "interrupted")


def test_a_session_folder_in_the_settings_is_followed_too(user_home, monkeypatch):
    (user_home / ".pi/agent").mkdir(parents=True)
    (user_home / ".pi/agent/settings.json").write_text('{"sessionDir": "~/talks"}')
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "relative")
    assert transcript_folders() == [user_home / ".pi/agent/sessions", user_home / "talks"]
