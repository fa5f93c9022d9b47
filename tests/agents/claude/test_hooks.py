import copy
import itertools
import json

import pytest

from board.agents.shared.conversation import reply_stem
from board.model.cleaning import BadEvent
from tests.agents.feeding import RECORDINGS, hook, recorded_hooks, send_hooks, story

INTERACTIVE = "0c79a633-9363-4256-b89c-277c8138d288"
BASH = {"tool_name": "Bash", "tool_input": {"command": "make deploy"}}
START = hook("PreToolUse", tool_use_id="t1", **BASH)
ASK = hook("PermissionRequest", **BASH)
RESULT = hook("PostToolUse", tool_use_id="t1", tool_response={"stdout": "done"}, duration_ms=500, **BASH)
BATCH = hook("PostToolBatch", tool_calls=[{"tool_use_id": "t1", "tool_response": "done", **BASH}])


def test_an_interactive_session_reads_as_it_went(engine):
    send_hooks(engine, *recorded_hooks("interactive"))
    assert story(engine.events(INTERACTIVE)) == [
        "session: Session started",
        "prompt: Make a build folder",
        "message: Creating it.",
        "command: mkdir build && python3 -c 'print(1)'",
        "wait: wants to run mkdir build && python3 -c 'print(1)'",
        "message: Build folder ready.",
        "idle: Finished its turn",
        "prompt: Delete the readme",
        "command: rm README.md (denied)",
        "wait: wants to run rm README.md",
        "idle: Interrupted",
        "prompt: Run the slow check",
        "command: python3 -m timeit -n1 -r1 'import time;time.sleep(40)' (interrupted)",
        "idle: Interrupted",
        "prompt: Write an essay",
        "message: Carts have a long history.",
        "idle: Interrupted",
        "prompt: Pick a currency",
        "tool: AskUserQuestion Which currency?",
        'wait: asks "Which currency?"',
        "message: Using EUR.",
        "idle: Finished its turn",
        "prompt: Review in the background",
        "subagent: Explore: Find callers",
        "message: Started a reviewer.",
        "idle: Finished its turn",
        'other: Agent "Find callers" finished',
        "message: Reviewer is finished.",
        "idle: Finished its turn",
        "session: Switched to claude-sonnet-5-6",
        "end: Cleared",
    ]
    assert [(row["label"], row["chip"], row["status"], row["parent"]) for row in engine.rows().values()] == [
        ("Session · 9acb0ef0", "sonnet-5-6", "ended", None),
        ("Session · 0c79a633", "sonnet-5-6", "ended", None),
        ("Explore", "haiku-5-5", "ended", INTERACTIVE),
    ]


def test_status_is_true_after_every_payload(engine):
    statuses = []
    for payload in recorded_hooks("interactive"):
        send_hooks(engine, payload)
        statuses.append(engine.row(INTERACTIVE)["status"])
    assert [status for status, _ in itertools.groupby(statuses)] == [
        *("idle", "working", "waiting", "working", "idle"),  # approved
        *("working", "waiting", "idle"),  # refused
        *("working", "idle", "working", "idle"),  # Esc in a call, and in a reply
        *("working", "waiting", "working", "idle"),  # a question
        *("working", "idle", "ended"),  # one finish, though Stop came twice
    ]


def test_calls_carry_their_results(engine):
    send_hooks(engine, *(payloads := recorded_hooks("headless-basic")))
    events = engine.events(payloads[0]["session_id"])
    failed, passed = (event for event in events if event["kind"] == "test")
    edit, write = (event for event in events if event["kind"] == "edit")
    assert (failed["ok"], failed["detail"][:11], failed["duration"]) == (False, "Exit code 1", 0.202)
    assert (passed["ok"], passed["detail"], passed["id"]) == (True, "1 passed", "toolu_01AtXno63vo3yoS0drBrdp69")
    assert edit["diff"].splitlines()[-1] == "+    return sum(i['price'] * i['qty'] for i in items)"
    assert (write["file"], write["diff"]) == ("/srv/demo/shop/CHANGELOG.md", "@@ -0,0 +1,1 @@\n+- total() respects qty")
    assert [event for event in events if event["kind"] == "plan"][-1]["facts"]["plan"] == [
        {"id": "1", "text": "Fix total()", "state": "done"},
        {"id": "2", "text": "Check callers", "state": "pending"},
    ]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("permission-hook", ["command: touch deny.txt (denied)", "command: touch userfirst.txt"]),
        ("auto-mode-worktree", ["command: python3 -c 'print(1)' > /srv/demo/out.txt (denied)"]),
        ("rare-events", ["error: API Error: 400 scripted failure", 'wait: stock asks "Really reorder?"']),
        ("idle-then-killed", ["command: python3 -c 'import time;time.sleep(40)' (unfinished)"]),
        ("resume-fork-compact", ["session: Compacted the conversation", "git: git status --short"]),
    ],
)
def test_rarer_payloads(engine, name, parts):
    send_hooks(engine, *recorded_hooks(name))
    stories = [part for session in engine.rows() for part in story(engine.events(session))]
    assert [stories.count(part) for part in parts] == [1] * len(parts)
    assert {(row["status"], row["cwd"], row["parent"]) for row in engine.rows().values()} == {
        ("ended", "/srv/demo/shop", None)
    }


@pytest.mark.parametrize("name", sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir()))
def test_a_restart_or_a_second_delivery_at_any_point_changes_nothing(engine, other_engine, name):
    def contents(engine):
        return {session: (row, engine.events(session)) for session, row in engine.rows().items()}

    payloads = [payload for payload in recorded_hooks(name) if payload["hook_event_name"] != "MessageDisplay"]
    began = engine.now
    for payload in payloads:
        send_hooks(engine.restart("killed"), payload, entrypoint="cli")
    send_hooks(other_engine, *payloads, entrypoint="cli")
    assert contents(engine) == contents(other_engine)
    engine.now = began
    send_hooks(engine, *payloads, entrypoint="cli")
    assert [story(events) for _, events in contents(engine).values()] == [
        story(events) for _, events in contents(other_engine).values()
    ]


@pytest.mark.parametrize("order", list(itertools.permutations([START, ASK, RESULT, BATCH])))
def test_hooks_that_overtake_each_other_still_make_one_call(engine, order):
    began = engine.now
    for payload in order:
        engine.now = began + [START, ASK, RESULT, BATCH].index(payload)
        send_hooks(engine, payload, entrypoint="cli")
    assert [part for part in story(engine.events()) if not part.startswith("wait")] == ["command: make deploy"]
    assert engine.row()["status"] == "working"


def test_a_wait_shows_the_command_and_records_how_long_it_took(engine):
    send_hooks(engine, START, ASK)
    assert (engine.row()["status"], engine.row()["waitingFor"]) == ("waiting", "wants to run make deploy")
    engine.now += 7
    send_hooks(engine, RESULT)
    assert (engine.events()[1]["duration"], engine.row()["status"]) == (7.5, "working")


def test_a_subagents_calls_are_its_own(engine):
    read = {"tool_name": "Read", "tool_input": {"file_path": "a"}, "agent_id": "x", "agent_type": "Explore"}
    send_hooks(
        engine,
        hook("SubagentStart", agent_id="y", agent_type="Plan"),
        hook("PreToolUse", tool_use_id="1", **read),
        hook("PreToolUse", tool_use_id="2", tool_name="Grep", tool_input={"pattern": "b"}, agent_type="main"),
        entrypoint="cli",
        task="45-cart.md",
    )
    assert {
        row["label"]: (row["parent"], [event["tool"] for event in engine.events(session) if "tool" in event])
        for session, row in engine.rows().items()
    } == {"You · s": (None, ["Grep"]), "Explore · #45": ("s", ["Read"]), "Plan · #45": ("s", [])}
    send_hooks(engine, hook("SessionEnd"))
    assert {row["status"] for row in engine.rows().values()} == {"ended"}


@pytest.mark.parametrize(
    ("source", "context", "label"),
    [
        ("startup", {}, "Session · s"),
        ("startup", {"entrypoint": "cli"}, "You · s"),
        ("startup", {"entrypoint": "claude-vscode"}, "You · s"),
        ("startup", {"entrypoint": "sdk-cli"}, "Agent"),
        ("startup", {"entrypoint": "something-new"}, "Session · s"),
        ("startup", {"entrypoint": "cli", "nested": "1"}, "Agent"),
        ("startup", {"entrypoint": "cli", "name": "Nell", "task": "45-cart.md"}, "Nell · #45"),
        ("resume", {"entrypoint": "cli"}, "Session · s"),
        ("resume", {"entrypoint": "sdk-cli"}, "Session · s"),
    ],
)
def test_how_it_was_opened_decides_the_label(engine, source, context, label):
    send_hooks(engine, hook("SessionStart", source=source), hook("UserPromptSubmit", prompt="hi"), **context)
    assert engine.row()["label"] == engine.restart("without cache").row()["label"] == label


def test_state_is_never_guessed_from_words(engine):
    send_hooks(engine, hook("Stop", last_assistant_message="No approval was needed. May I go on?"))
    assert engine.row()["status"] == "idle"


def test_a_payload_with_any_field_of_the_wrong_type_is_taken_or_refused(engine):
    payloads = {
        (payload["hook_event_name"], payload.get("tool_name")): payload
        for name in ("headless-basic", "interactive", "rare-events")
        for payload in recorded_hooks(name)
    }
    taken = 0
    for payload in payloads.values():
        for holder in (lambda p: p, lambda p: p.get("tool_input", {}), lambda p: p.get("tool_response", {})):
            for key in holder(payload) if isinstance(holder(payload), dict) else ():
                for value in (None, -5, "", [{"a": 1}, 2]):
                    holder(broken := copy.deepcopy(payload) | {"session_id": f"s{taken // 20}"})[key] = value
                    try:
                        send_hooks(engine, broken)
                        taken += 1
                    except BadEvent as error:
                        assert key in ("session_id", "hook_event_name"), (key, value, error)
    assert taken > 1000


def test_the_route_answers_204_and_keeps_it_all_through_a_kill(board):
    for payload in [*recorded_hooks("interactive"), hook("FromTheFuture", session_id="s")]:
        reply = board.http.post("/hooks/claude", json=payload)
        assert (reply.status_code, reply.content) == (204, b"")
    deep = json.dumps(hook("PreToolUse", session_id="deep", tool_use_id="t", tool_input={"a": "DEEP"}))
    assert board.http.post("/hooks/claude", content=deep.replace('"DEEP"', "[" * 9000 + "]" * 9000)).status_code == 204
    assert "nested too deeply" in board.events("deep")[0]["facts"]["input"]
    refused = [board.http.post("/hooks/claude", content=body).status_code for body in ("{", "[]", "{}")]
    assert refused == [400, 422, 422]
    assert "FromTheFuture" in board.cli("doctor").stdout
    before = board.rows(), board.events(INTERACTIVE)
    assert (board.restart(kill=True).rows(), board.events(INTERACTIVE)) == before


def test_parallel_subagents_get_their_tasks_and_stop_with_an_interrupt(engine):
    def call(name, agent, **fields):
        arguments = {"subagent_type": "Explore", "prompt": f"Job {agent}"}
        return hook(name, tool_name="Agent", tool_use_id=agent, tool_input=arguments, **fields)

    send_hooks(
        engine,
        *(call("PreToolUse", agent) for agent in "xyz"),
        *(hook("SubagentStart", agent_id=agent, agent_type="Explore") for agent in "xyz"),
        call("PostToolUse", "x", tool_response={"agentId": "x", "status": "async_launched"}),
        hook("Interrupt"),
    )
    assert engine.summaries("agent-x") == ["Job x"]
    assert [engine.row(f"agent-{agent}")["status"] for agent in "xyz"] == ["working", "idle", "idle"]


def test_a_turn_ends_although_an_older_log_has_an_end_after_the_same_words(engine):
    """Release 0.1.0 stored no hook key with the end of a turn."""
    old = {"id": f"idle-{reply_stem('Done.')}-1", "kind": "idle", "ts": engine.now - 30, "origin": "unknown"}
    engine.post(**old)
    send_hooks(engine, hook("UserPromptSubmit", prompt="Go"), hook("Stop", last_assistant_message="Done."))
    assert [event["kind"] for event in engine.events()] == ["idle", "prompt", "message", "idle"]
