"""Codex's older rollouts, and the cases that no recording has."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from board.agents.codex.script import calls_in
from tests.agents.feeding import story
from tests.agents.replaying import deliver, read_lines, shown, stamp, usage_by_model

T = 1_800_000_000 - 100
PARENT, FORK, GRANDCHILD, HELPER = (f"0190000{n}-0000-7000-8000-000000000000" for n in (1, 3, 5, 7))
OLD_TURN, NEW_TURN = (f"0190000{n}-0000-7000-8000-000000000000" for n in (2, 8))


def line(kind, at=0, **payload):
    return {"timestamp": stamp(T + at), "type": kind, "payload": payload}


def meta(session="s", at=0, **fields):
    return line("session_meta", at, **{"id": session, "originator": "codex-tui", "cwd": "/shop"} | fields)


def event(kind, at=0, **fields):
    return line("event_msg", at, type=kind, **fields)


def item(kind, at=0, **fields):
    return line("response_item", at, type=kind, **fields)


def count(total, last, at=0):
    return event(
        "token_count",
        at,
        info={"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}},
    )


def call(call_id, name, at=0, **arguments):
    return item("function_call", at, call_id=call_id, name=name, arguments=json.dumps(arguments))


def output(call_id, text, at=0):
    return item("function_call_output", at, call_id=call_id, output=text)


@pytest.fixture
def read(engine, tmp_path):
    return lambda *lines, name="rollout": read_lines(engine, "codex", tmp_path / f"{name}.jsonl", *lines)


def input_by_session(engine):
    return {session: row["usage"]["input"] for session, row in engine.rows().items()}


def test_running_totals_that_repeat_and_restart(engine, read):
    read(meta(), count(70, 70), count(70, 70), count(110, 40), count(25, 25))
    assert input_by_session(engine) == {"s": 135}
    read(meta("t"), count(70, 70), count(110, 40), count(70, 70), name="same numbers after a resume")
    assert input_by_session(engine) == {"s": 135, "t": 180}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_a_forks_copies_count_once_and_for_the_original(engine, read, order):
    history = [count(40, 40), count(90, 50)]
    fork, own = meta(FORK, forked_from_id=PARENT), [event("task_started", turn_id=NEW_TURN), count(120, 30)]
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}
    files = [
        [meta(PARENT), *history],
        [fork, meta(PARENT), *history, *own],
        [meta(HELPER, source=spawned), count(15, 15)],
        [meta(GRANDCHILD, forked_from_id=FORK), fork, meta(PARENT), *history, count(120, 30)],
    ]
    for index in order:
        read(*files[index], name=index)
    assert input_by_session(engine) == {PARENT: 90, FORK: 30, HELPER: 15, GRANDCHILD: 0}
    assert (engine.row(FORK)["parent"], engine.row(HELPER)["parent"]) == (None, PARENT)


def test_a_fork_with_no_copies_does_not_count_the_total_that_it_starts_from(engine, read):
    read(
        meta(forked_from_id=PARENT, history_base={}),
        count(90, 50),
        event("agent_message", message="Hi"),
        count(120, 30),
    )
    assert input_by_session(engine) == {"s": 30}


def test_cached_input_and_reasoning_are_not_counted_twice(engine, read):
    usage = {"input_tokens": 900, "cached_input_tokens": 600, "output_tokens": 50, "reasoning_output_tokens": 20}
    read(meta(), line("turn_context", model="gpt-5.5"), event("token_count", info={"total_token_usage": usage}))
    assert usage_by_model(engine) == {"gpt-5.5": {"input": 300, "output": 50, "cacheRead": 600, "cacheWrite": 0}}
    assert engine.row()["cost"] > 0


@pytest.mark.parametrize("marker", [{"subagent_history_start_ordinal": 5}, {}], ids=["current", "older"])
def test_a_subagent_shows_none_of_the_history_that_it_inherited(engine, read, marker):
    own = meta(HELPER, forked_from_id=PARENT, parent_thread_id=PARENT, thread_source="subagent", agent_nickname="Ada")
    own["payload"] |= marker
    lines = [
        *(own, meta(PARENT), event("user_message", message="Fix it"), count(40, 40)),
        event("turn_aborted", turn_id=OLD_TURN),
        *(event("task_started", turn_id=NEW_TURN), event("user_message", message="Look"), count(55, 15)),
        event("task_complete", turn_id=NEW_TURN),
    ]
    read(*(each | {"ordinal": ordinal} for ordinal, each in enumerate(lines)))
    assert story(shown(engine, HELPER)) == ["prompt: Look", "end: Finished"]
    assert (input_by_session(engine), engine.row(HELPER)["label"]) == ({HELPER: 15}, "Ada")


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"originator": "codex-tui", "source": "vscode"}, "You · s"),
        ({"originator": "codex_cli_rs", "source": "cli"}, "You · s"),
        ({"originator": "codex_cli_rs", "source": "exec"}, "Agent"),
        ({"originator": "codex_cli_rs"}, "Session · s"),
        ({"originator": "codex_sdk_ts"}, "Agent"),
        ({"originator": "some_orchestrator", "source": "vscode"}, "Session · s"),
        ({"source": {"subagent": "review"}}, "review"),
        ({"originator": "Codex Desktop", "thread_source": "user"}, "You · s"),
        ({"originator": "Codex Desktop", "thread_source": "automation"}, "Agent"),
        ({"thread_source": "memory_consolidation"}, "Agent"),
        ({"thread_source": "user", "source": {"internal": "guardian"}}, "Agent"),
        ({"thread_source": "some_future_feature"}, "Session · s"),
    ],
)
def test_you_needs_a_persons_client(engine, read, fields, label):
    read(meta(**fields), event("user_message", message="Hello"), meta(originator="codex-tui"))
    assert engine.row()["label"] == label


def test_older_calls_get_their_results_from_the_text_of_their_output(engine, read):
    skipped = read(
        meta(),
        call("a", "shell", command=["bash", "-lc", "pytest"]),
        output("a", json.dumps({"output": "1 failed", "metadata": {"exit_code": 1}})),
        call("b", "exec_command", cmd="make"),
        output("b", "Chunk ID: 1\nWall time: 1 seconds\nProcess running with session ID 7\nOutput:\ncc"),
        call("c", "write_stdin", session_id=7),
        output("c", "Chunk ID: 2\nWall time: 1 seconds\nProcess exited with code 2\nOutput:\nerror"),
        event("some_future_event"),
        call("d", "shell_command", command="rm x"),
        output("d", "exec command rejected by user"),
        call("e", "shell_command", command="cat log"),
        output("e", "Exit code: 0\nWall time: 0 seconds\nOutput:\nExit code: 1\nrejected by user"),
        event("task_complete", error={"message": "Too many requests"}),
    )
    assert story(shown(engine, "s"))[1:] == [
        "test: pytest (failed)",
        "command: make (failed)",
        "tool: write_stdin (failed)",
        "command: rm x (denied)",
        "command: cat log",
        "error: Too many requests",
    ]
    assert skipped == {"unknown event type 'some_future_event'": 1}


def test_the_first_releases_bare_items(engine, read):
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    header = {"id": "s", "timestamp": stamp(T), "instructions": None}
    said = [message("user", "<environment_context>"), message("user", "Hello"), message("assistant", "Hi")]
    assert read(header, {"record_type": "state"}, *said) == {}
    assert story(shown(engine, "s")) == ["session: Session started", "prompt: Hello", "message: Hi"]


def test_a_question_waits_until_it_is_answered(engine, read):
    asked = [meta(), call("q", "request_user_input", 1, questions=[{"question": "Which currency?"}])]
    read(*asked)
    assert engine.row()["waitingFor"] == 'asks "Which currency?"'
    read(*asked, output("q", "{}", 9))
    assert engine.row()["status"] == "working"


def test_an_approved_command_that_goes_on_running_ends_the_wait_and_gets_its_late_result(engine, read):
    asked = [meta(), event("task_started", turn_id="t")]
    asked.append(item("custom_tool_call", 1, call_id="x", name="exec", input="tools.exec_command({cmd: 'serve'})"))
    read(*asked)
    request = {"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": "serve"}}
    deliver(engine, "codex", request | {"session_id": "s", "at": T + 2})
    assert engine.row()["status"] == "waiting"
    asked.append(output("x", 'Script completed\nOutput:\n{"chunk_id":"1","session_id":7,"output":""}', 9))
    read(*asked)
    assert (engine.row()["status"], engine.row()["running"]) == ("working", "serve")
    ended = {"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", "serve"], "exit_code": 1}
    later = [event("task_complete", 10), event("task_started", 11, turn_id="u")]
    read(*asked, *later, event("item_completed", 12, turn_id="t", item=ended))
    assert [line for line in story(shown(engine, "s")) if line.startswith("command")] == ["command: serve (failed)"]


def test_a_script_that_calls_no_tool_is_shown_itself(engine, read):
    script = item("custom_tool_call", call_id="x", name="exec", input="text(1 +)")
    read(meta(), script, output("x", "Script failed\nOutput:\nSyntaxError"))
    assert story(shown(engine, "s"))[1:] == ["tool: Script: text(1 +) (failed)"]


def test_a_hook_does_not_say_that_a_command_passed(engine):
    result = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "pytest"}}
    deliver(engine, "codex", result | {"session_id": "s", "tool_use_id": "c", "tool_response": "1 failed"})
    [stored] = engine.events()
    assert (stored["detail"], "ok" in stored) == ("1 failed", False)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "const r = await tools.a({cmd:'x\\n', \"n\": 1, b: [true,],}); text(r)",
            [("a", {"cmd": "x\n", "n": 1, "b": [True]})],
        ),
        ("const patch = `a\\`b`\nawait tools.a(patch); tools.b()", [("a", "a`b"), ("b", None)]),
        ("const cmd = 'x'; tools.a({cmd, ...rest, y: f(1, 2), z: 'z'})", [("a", {"cmd": "x", "z": "z"})]),
        (
            "tools.a({cmd: 'x' + y}); tools.a(`${y}`); const c = 'x' + y; tools.a(c)",
            [("a", {}), ("a", None), ("a", None)],
        ),
        ("// tools.a()\n/* tools.b() */ text('tools.c()')", []),
        ("tools.a('\\ud83d\\ude00 \\ud83d')", [("a", "😀 \ufffd")]),
    ],
)
def test_the_calls_in_a_script(script, expected):
    assert calls_in(script) == expected


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["tools.a(", "const a =", "--1", *"{}[]()'\"`,:;\\/*a1 \n-²"]), max_size=30).map("".join)
)
def test_any_script_is_read_to_its_end(script):
    assert len(calls_in(script)) <= script.count("tools.a(")


def test_a_turn_with_no_prompt_and_no_reply_ends_too(engine, read):
    ran = {"type": "CommandExecution", "id": "c", "command": ["bash", "-lc", "ls"], "status": "completed"}
    read(
        meta(),
        event("task_started", 1, turn_id="typed after !"),
        event("item_completed", 2, item=ran),
        event("task_complete", 3, turn_id="typed after !"),
        event("task_started", 4, turn_id="empty"),
        event("task_complete", 5, turn_id="empty"),
    )
    assert story(shown(engine, "s"))[1:] == ["command: ls", "idle: Finished its turn"]


def turn(at, thought, tokens):
    return [
        event("user_message", at, message="Go on"),
        item("reasoning", at + 1, summary=[{"text": thought}]),
        count(tokens, tokens, at + 2),
        count(tokens + 5, 5, at + 3),
        event("task_complete", at + 4),
    ]


def recorded_turn(at, thought, tokens):
    record = line("token_usage_record", at + 2, response_id=thought, usage={"input_tokens": tokens + 5})
    return [*turn(at, thought, tokens)[:2], record, event("task_complete", at + 4)]


@pytest.mark.parametrize("make_turn", [turn, recorded_turn], ids=["running totals", "records"])
@pytest.mark.parametrize("later_part", ["second rollout", "second rollout read first", "cut"])
def test_a_later_part_of_a_session_overwrites_nothing(engine, read, make_turn, later_part):
    name, second_name = f"rollout-{PARENT}", f"rollout-{PARENT}_{FORK}"
    header = meta(PARENT, 30, originator="codex_exec", history_base={"thread_id": PARENT})
    steps = [lambda: read(meta(PARENT), *make_turn(1, "First", 70), name=name)]
    if later_part == "cut":
        steps.append(lambda: read(*make_turn(31, "Second", 70), name=name))
    else:
        steps.append(lambda: read(header, *make_turn(31, "Second", 70), name=second_name))
    for step in reversed(steps) if later_part.endswith("first") else steps:
        step()
    assert story(shown(engine, PARENT)) == [
        "session: Session started",
        *("prompt: Go on", "thinking: First", "idle: Finished its turn"),
        *("prompt: Go on", "thinking: Second", "idle: Finished its turn"),
    ]
    assert (engine.row(PARENT)["started"], engine.row(PARENT)["label"]) == (T, "You · 01900001")
    assert input_by_session(engine) == {PARENT: 150}


def test_a_total_that_is_repeated_after_a_cut_counts_once(engine, read):
    read(meta(PARENT), *turn(1, "First", 70), name=PARENT)
    read(count(75, 5, 30), event("agent_message", 31, message="Hi"), count(95, 20, 32), name=PARENT)
    assert input_by_session(engine) == {PARENT: 95}


def test_a_rollout_that_lost_its_first_lines_repeats_nothing(engine, read):
    lines = [meta(PARENT), *turn(1, "First", 70), *turn(31, "Second", 170)]
    read(*lines, name=PARENT)
    before = story(engine.events(PARENT)), input_by_session(engine)
    for lost in range(1, len(lines)):
        read(*lines[lost:], name=PARENT)
        assert input_by_session(engine) == before[1]
    assert story(shown(engine, PARENT)) == [line for line in before[0] if not line.startswith("usage")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_subagents_second_rollout_keeps_its_task_and_both_ends(engine, read, order):
    def rollout(at, prompt, **fields):
        header = meta(HELPER, at, thread_source="subagent", parent_thread_id=PARENT, **fields)
        return header, event("user_message", at + 1, message=prompt), event("task_complete", at + 2)

    files = [rollout(0, "Look"), rollout(30, "Look again", history_base={"thread_id": HELPER})]
    for index, lines in enumerate(files[::order]):
        read(*lines, name=index)
    assert story(shown(engine, HELPER)) == ["prompt: Look", "end: Finished", "prompt: Look again", "end: Finished"]


def test_a_scripts_call_meets_its_item_after_a_cut_in_the_middle_of_a_turn(engine, read):
    script = item("custom_tool_call", 1, call_id="x", name="exec", input="tools.exec_command({cmd: 'ls'})")
    ended = {"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", "ls"]}
    read(script, event("item_completed", 2, turn_id="t", item=ended), name=PARENT)
    assert story(shown(engine, PARENT))[1:] == ["command: ls"]


def test_a_cut_between_a_requests_record_and_its_running_total_counts_it_once(engine, read):
    record = {"timestamp": count(0, 0, 5)["timestamp"], "type": "token_usage_record"}
    records = [record | {"payload": {"response_id": f"r{n}", "usage": {"input_tokens": n}}} for n in (70, 30)]
    read(meta(PARENT), records[0], count(70, 70, 5), records[1], count(100, 30, 5), name=PARENT)
    read(meta(PARENT), count(100, 30, 5), name=PARENT)
    assert input_by_session(engine) == {PARENT: 100}
