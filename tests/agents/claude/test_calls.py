"""How commands end, and what is read from the files beside a transcript."""

import json
import os

import pytest

from tests.agents.feeding import line, read_transcript, tool_result, tool_use

T = 1_800_000_000 - 100


def call(t, name, arguments, text="", result=None, is_error=False, **fields):
    return [
        line("assistant", tool_use(f"c{t}", name, **arguments), T + t, **fields),
        line("user", tool_result(f"c{t}", text, is_error=is_error), T + t + 1, toolUseResult=result, **fields),
    ]


def notice(status, summary):
    text = f"<task-notification><task-id>b1</task-id><status>{status}</status><summary>{summary}</summary>"
    return [line("user", f"{text}</task-notification>", T + 20)]


def write(path, *lines, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (line("user", "Go", T, cwd="/srv/shop", **fields), *lines)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in lines))
    return path


def first_call(engine, path, session="s"):
    assert read_transcript(engine, path) == {}
    return next(event for event in engine.events(session) if "tool" in event)


TESTS = {"command": "pytest"}
LAUNCH = call(1, "Bash", TESTS, result={"stdout": "", "backgroundTaskId": "b1"})
TIMED_OUT = call(1, "Bash", TESTS, "Command did not complete within its 9s timeout and was moved (ID: b1).")
STOP = call(30, "TaskStop", {"task_id": "b1"})
ENDED = {"task": {"status": "failed", "exitCode": 1, "output": "1 failed"}}
ENDINGS = {
    "passed": (call(1, "Bash", TESTS), (True, 0, None, "done")),
    "failed": (call(1, "Bash", TESTS, "Exit code 2\nno", is_error=True), (False, 2, None, "done")),
    "interpreted": (call(1, "Bash", TESTS, result={"returnCodeInterpretation": "None"}), (True, None, None, "done")),
    "cut short": (call(1, "Bash", TESTS, result={"interrupted": True}), (True, None, None, "interrupted")),
    "still running": (
        LAUNCH + call(5, "BashOutput", {"bash_id": "b1"}, "<status>running</status>"),
        (True, None, True, "done"),
    ),
    "notified": (TIMED_OUT + notice("failed", '"exit code 0" failed with exit code 3'), (False, 3, False, "done")),
    "stopped too late": (LAUNCH + notice("completed", "completed (exit code 0)") + STOP, (True, 0, False, "done")),
    "stopped": (LAUNCH + STOP, (False, None, False, "interrupted")),
    "asked": (LAUNCH + call(5, "TaskOutput", {"task_id": "b1"}, result=ENDED), (False, 1, False, "done")),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_how_a_command_ended(engine, tmp_path, name):
    lines, expected = ENDINGS[name]
    event = first_call(engine, write(tmp_path / "s.jsonl", *lines))
    assert (event["ok"], *map(event["facts"].get, ("exitCode", "detached", "outcome"))) == expected
    assert name != "asked" or event["detail"] == "1 failed"


def test_a_commands_folder_is_where_it_began(engine, tmp_path):
    moved = {"cwd": "/srv/shop/web"}
    lines = call(1, "Bash", {"command": "cd web && ls"}, **moved) + call(3, "Bash", TESTS, **moved)
    read_transcript(engine, write(tmp_path / "s.jsonl", *lines))
    assert [event["facts"].get("folder") for event in engine.events()[1:]] == [None, "/srv/shop/web"]


@pytest.mark.parametrize("transcript", ["s.jsonl", "s/subagents/agent-a.jsonl"])
def test_a_saved_output_is_read_bounded_and_masked(engine, tmp_path, transcript):
    saved = tmp_path / "s/tool-results/b7.txt"
    saved.parent.mkdir(parents=True)
    saved.write_text("first\n" + "a line\n" * 200_000 + "PASSWORD=hunter2hunter2\nlast")
    preview = "<persisted-output>\nFull output saved to: /moved/s/tool-results/b7.txt\n"
    path = write(tmp_path / transcript, *call(1, "Bash", TESTS, preview))
    detail = first_call(engine, path, path.stem)["detail"]
    assert (detail[:5], detail[-4:], "hunter2" in detail, len(detail) <= 65536) == ("first", "last", False, True)


@pytest.mark.parametrize("trap", ["named path", "linked file", "linked folder", "pipe"])
def test_a_saved_output_is_read_from_nowhere_else(engine, tmp_path, trap):
    outside, inside = tmp_path / "other/tool-results/c1.txt", tmp_path / "s/tool-results/c1.txt"
    outside.parent.mkdir(parents=True)
    outside.write_text("private")
    (tmp_path / "s" if trap == "linked folder" else inside.parent).mkdir(parents=True)
    if trap == "linked folder":
        inside.parent.symlink_to(outside.parent)
    elif trap == "linked file":
        inside.symlink_to(outside)
    elif trap == "pipe":
        os.mkfifo(inside)
    lines = call(1, "Bash", TESTS, result={"stdout": "the start", "persistedOutputPath": str(outside)})
    assert first_call(engine, write(tmp_path / "s.jsonl", *lines))["detail"] == "the start"


def test_a_nested_subagents_caller_is_found_by_its_call(engine, tmp_path):
    def spawn(number):
        return line("assistant", tool_use(f"call{number}", "Agent", prompt="Go"), T + number)

    paths = [write(tmp_path / "s.jsonl", spawn(1), spawn(5))]
    # The fourth is a fork, which holds a copy of the main session's call for the fifth.
    for number, lines in {1: [spawn(2)], 2: [spawn(3)], 3: [], 4: [spawn(5)], 5: []}.items():
        paths.append(write(tmp_path / f"s/subagents/agent-{number}.jsonl", *lines))
        paths[-1].with_suffix(".meta.json").write_text(json.dumps({"toolUseId": f"call{number}"}))
    for path in reversed(paths):
        read_transcript(engine, path)
    assert [engine.row(f"agent-{number}")["parent"] for number in range(1, 6)] == ["s", "agent-1", "agent-2", "s", "s"]


def test_a_stopped_subagent_did_not_finish(engine, tmp_path):
    launch = call(1, "Agent", {"prompt": "Go"}, result={"agentId": "b1", "status": "async_launched"})
    read_transcript(engine, write(tmp_path / "s.jsonl", *launch, *notice("killed", "Agent was stopped")))
    assert engine.row("agent-b1")["outcome"] == "interrupted"
