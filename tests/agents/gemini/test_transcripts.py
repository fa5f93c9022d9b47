"""Gemini CLI's older chats, and the cases that no recording has."""

import json

import pytest

from tests.agents.feeding import read_transcript, story
from tests.agents.replaying import BY_NAME, deliver, read_lines, shown, stamp

T = 1_800_000_000 - 100
HEADER = {"sessionId": "s", "projectHash": "0", "startTime": stamp(T)}
TOKENS = {"input": 900, "cached": 600, "output": 30, "thoughts": 20, "tool": 5}


def message(kind, at, content, **fields):
    return {"id": f"m{at}", "timestamp": stamp(T + at), "type": kind, "content": content} | fields


def answer(at, text, *calls):
    return message("gemini", at, text, model="gemini-2.5-pro", tokens=TOKENS, **({"toolCalls": calls} if calls else {}))


def shell(command, output, status="success"):
    result = [{"functionResponse": {"response": {"output": output}}}]
    return {
        "id": command,
        "name": "run_shell_command",
        "args": {"command": command},
        "status": status,
        "result": result,
    }


@pytest.fixture
def read(engine, tmp_path):
    return lambda *lines: read_lines(engine, "gemini", tmp_path / "chats/session.jsonl", HEADER, *lines)


def hook(engine, name, at, **fields):
    deliver(engine, "gemini", {"session_id": "s", "hook_event_name": name, "at": T + at} | fields)


def test_an_older_chat_that_is_rewritten_and_then_migrated_appears_once(engine, read, tmp_path):
    asked, ran = message("user", 1, "Test it"), answer(2, "Testing.", shell("pytest", "Output: ok\nExit Code: 0"))
    whole = [asked, ran, "not a message", answer(3, "Done.")]
    for messages in ([asked], [asked, answer(2, "Testing.")], [asked, ran], whole):
        (tmp_path / "session.json").write_text(json.dumps(HEADER | {"messages": messages}, indent=2))
        read_transcript(engine, tmp_path / "session.json", BY_NAME["gemini"])
    read(*whole)
    expected = ["prompt: Test it", "message: Testing.", "test: pytest", "message: Done.", "idle: Finished its turn"]
    assert story(shown(engine, "s")) == expected
    assert engine.row()["usage"] == {"input": 610, "output": 100, "cacheRead": 1200, "cacheWrite": 0}
    assert engine.row()["label"] == "Session · s"


def test_tokens_that_come_after_their_message_count_once(engine, read):
    read(answer(1, "Hi.") | {"tokens": None}, answer(1, "Hi."), answer(1, "Hi."), {"$set": {"summary": "A greeting"}})
    assert (engine.row()["usage"]["output"], engine.row()["title"], engine.row()["status"]) == (
        50,
        "A greeting",
        "idle",
    )


def test_an_older_compression_and_a_rewind_repeat_and_lose_nothing(engine, read):
    kept = [message("user", 5, [{"text": "<state_snapshot>So far</state_snapshot>"}]), message("user", 6, "One")]
    read(
        *(message("user", 1, "One"), answer(2, "1"), {"$rewindTo": "m1"}),
        *({"$set": {"messages": kept}}, {"$set": {"messages": kept}}),
        message("user", 7, "What is <state_snapshot>?"),
    )
    assert story(shown(engine, "s")) == [
        "prompt: One",
        "message: 1",
        "idle: Finished its turn",
        "session: Went back to an earlier point",
        "session: Compacted the conversation",
        "prompt: What is <state_snapshot>?",
    ]


@pytest.mark.parametrize(
    ("output", "ok", "detail"),
    [
        ("Output: no\nExit Code: 1\nProcess Group PGID: 5", False, "no"),
        ("Output: Exit Code: 1\nsaid the log\nProcess Group PGID: 5", True, "Exit Code: 1\nsaid the log"),
        ("Command: x\nDirectory: (root)\nOutput: hi\nExit Code: 0\nSignal: (none)", True, "hi"),
        ("Output: (empty)\nSignal: 9", False, None),
    ],
)
def test_a_commands_exit_code_is_read_from_the_end_of_its_output(engine, read, output, ok, detail):
    read(answer(1, "", shell("x", output)))
    [command] = shown(engine, "s")
    assert (command["ok"], command.get("detail")) == (ok, detail)


def test_a_prompt_meets_its_hook_without_the_files_and_context_added_to_it(engine, read):
    for at in (1, 3):
        hook(engine, "BeforeAgent", at, prompt="Read @a\n--- Content from referenced files ---\nA")
    parts = [{"text": "Read @a"}, {"text": "\n--- Content from referenced files ---"}, {"text": "<hook_context>B"}]
    read(message("user", 0, "<session_context>"), message("user", 2, parts), message("user", 4, parts))
    assert story(shown(engine, "s")) == ["prompt: Read @a"] * 2


def test_hooks_alone_give_a_state_that_holds_after_a_restart(engine):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}}
    hook(engine, "BeforeAgent", 1, prompt="Build")
    hook(engine, "BeforeTool", 2, **call)
    assert engine.row()["running"] == "make"
    hook(engine, "Notification", 3, notification_type="ToolPermission", details={"type": "exec", "command": "make"})
    hook(engine, "AfterTool", 4, tool_name="read_file", tool_input={"file_path": "a"})
    assert engine.restart().row()["waitingFor"] == "wants to run make"
    hook(engine, "AfterTool", 5, **call)
    assert engine.restart().row()["status"] == "working"


def test_a_question_is_one_wait_from_both_sides(engine, read):
    hook(engine, "Notification", 2, notification_type="ToolPermission", details={"type": "ask_user"})
    question = {"id": "q", "name": "ask_user", "args": {"questions": [{"question": "Which?"}]}, "status": "scheduled"}
    read(answer(1, "", question))
    assert story(shown(engine, "s")) == ["tool: ask_user Which?", 'wait: asks "Which?"']
    read(answer(1, "", question), answer(1, "", question | {"status": "success"}))
    assert engine.row()["status"] == "working"


def test_an_older_release_works_while_its_call_is_unrecorded_and_rests_after_a_cancel(engine, read):
    lines = [message("user", 1, "Build"), answer(2, "Building.")]
    hook(engine, "BeforeTool", 3, tool_name="run_shell_command", tool_input={"command": "make"})
    read(*lines)
    assert (engine.row()["status"], engine.row()["running"]) == ("working", "make")
    lines += [answer(2, "Building.", shell("make", "")), message("info", 5, "Request cancelled.")]
    read(*lines, answer(6, "", shell("rm x", "", "cancelled")))
    assert story(shown(engine, "s"))[2:] == ["command: make", "command: rm x (interrupted)", "idle: Interrupted"]
    assert engine.row()["status"] == "idle"


def test_a_subagent_has_its_name_while_it_works(engine, tmp_path):
    call = {"id": "c", "name": "invoke_agent", "args": {"agent_name": "finder", "prompt": "Look"}}
    read_lines(engine, "gemini", tmp_path / "chats/session-1-s.jsonl", HEADER, answer(1, "", call))
    header = HEADER | {"sessionId": "child", "kind": "subagent"}
    read_lines(engine, "gemini", tmp_path / "chats/s/child.jsonl", header, message("user", 2, "Look"))
    assert [engine.row("child")[name] for name in ("label", "parent", "status")] == ["finder", "s", "working"]


def test_a_session_that_is_first_heard_of_by_a_live_line_is_not_yours(engine):
    hook(engine, "BeforeTool", 1, tool_name="run_shell_command", tool_input={"command": "make"})
    assert (engine.row()["running"], engine.row()["label"]) == ("make", "Session · s")
    hook(engine, "AfterAgent", 2, prompt="Build")
    assert engine.restart().row()["label"] == "Session · s"


@pytest.mark.parametrize("damage", [{"type": "gemi"}, {"content": None}, {"toolCalls": [{"id": "ls", "args": 7}]}])
def test_a_bad_version_of_a_message_does_not_hide_the_next(engine, read, damage):
    read(message("user", 1, "Go"), answer(2, "On it") | damage, answer(2, "On it", shell("ls", "a")))
    assert story(shown(engine, "s")) == ["prompt: Go", "message: On it", "command: ls"]


def test_the_same_words_in_a_chat_that_was_started_again_are_new_events(engine, read):
    for at in (1, 50):
        read(message("user", at, "Go on"), answer(at + 1, "Done."), message("info", at + 2, "Request cancelled."))
    expected = ["prompt: Go on", "message: Done.", "idle: Finished its turn", "idle: Interrupted"]
    assert story(shown(engine, "s")) == expected * 2


def test_a_subagents_first_prompt_after_a_cut_does_not_replace_its_task(engine, tmp_path):
    header = HEADER | {"sessionId": "child", "kind": "subagent"}
    for prompt in (message("user", 1, "Look"), message("user", 50, "Look again")):
        read_lines(engine, "gemini", tmp_path / "chats/s/child.jsonl", header, prompt)
    assert engine.summaries("child") == ["Look", "Look again"]


def test_the_rewind_that_follows_a_cancel_is_not_shown(engine, read):
    read(message("user", 1, "Go"), message("info", 2, "Request cancelled."), {"$rewindTo": "m1"})
    assert story(shown(engine, "s")) == ["prompt: Go", "idle: Interrupted"]
