"""Whose words a Codex message holds, how a turn ends, and what a patch or a command did."""

import pytest

from board.agents.codex import tools
from board.agents.codex.prompts import prompt
from tests.agents.codex.test_transcripts import T, call, count, event, item, meta, output
from tests.agents.feeding import story
from tests.agents.replaying import deliver, read_lines

IDE = "# Context from my IDE setup:\n\n## Active selection:\n## My request for Codex:\nquoted\n\n"
HEARTBEAT = "<heartbeat>\n<automation_id>a</automation_id><instructions>Check CI</instructions></heartbeat>"
AUTOMATION = "Automation: Deps\nAutomation ID: deps\nLast run: never\n\nList them"
PATCH = (
    "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@\n-x\n+it's\n"
    "*** Delete File: ./c.py\n*** Add File: d.md\n+d\n*** End Patch\n"
)
FINISHED = "idle: Finished its turn"


@pytest.fixture
def read(engine, tmp_path):
    def read(*lines):
        assert read_lines(engine, "codex", tmp_path / "rollout.jsonl", *lines) == {}
        return story(engine.events())[1:] if engine.rows() else None

    return read


def turn(at, text, *between, turn_id=None, **end):
    turn_id = turn_id or f"t{at}"
    asked = [event("user_message", at, message=text)] if text else []
    ending = event(end.pop("kind", "task_complete"), at + 5, turn_id=turn_id, **end)
    return [event("task_started", at, turn_id=turn_id), *asked, *between, ending]


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        (IDE + "## My request for Codex:\nWhy?\n", "Why?"),
        ("\n# Files mentioned by the user:\n\n## a.md: /a.md\n\n## My request:\nWhy?", "Why?"),
        ("<in-app-browser-context source='x'>page</in-app-browser-context>\n## My request for Codex:\nWhy?", "Why?"),
        ("# Diff comments:\nToo slow\n## My request for Codex:\nFix", "Fix\n\n# Diff comments:\nToo slow"),
        ("<environment_context>cwd</environment_context>\nWhy?", "Why?"),
        ('<send_user_message_question_reply>[{"answer": "Blue"}]</send_user_message_question_reply>', "Blue"),
        ("What is\n## My request for Codex:\nfor?", "What is\n## My request for Codex:\nfor?"),
        ("<heartbeat> is an element of ours", "<heartbeat> is an element of ours"),
        ("Automation: is it worth it?", "Automation: is it worth it?"),
        ("# Context from my IDE setup:\n\n## Open tabs:\n- a.py", None),
        ("# AGENTS.md instructions for /shop\n\n<INSTRUCTIONS>Be brief</INSTRUCTIONS>", None),
        ('<codex_internal_context source="goal">Go on</codex_internal_context>', None),
        ("<codex_delegation><input>Review it</input></codex_delegation>", None),
        (HEARTBEAT, None),
    ],
)
def test_only_typed_words_are_a_prompt(text, typed):
    made = prompt(text)
    assert (made["detail"] if made["kind"] == "prompt" else None) == typed


@pytest.mark.parametrize(
    ("header", "texts", "label", "title"),
    [
        ({"originator": "codex_work_desktop"}, ["Hi", HEARTBEAT, AUTOMATION], "You · s", "Hi"),
        ({"originator": "Codex Desktop"}, [AUTOMATION, "Thanks"], "Agent", "Automation: Deps"),
        ({"originator": "codex_work_desktop", "thread_source": "automation"}, ["Hi"], "Agent", "Hi"),
        ({"originator": "some_desktop"}, ["Hi"], "Session · s", "Hi"),
    ],
)
def test_who_opened_a_desktop_session(engine, read, header, texts, label, title):
    read(meta(**header), *(line for n, text in enumerate(texts) for line in turn(10 * n + 1, text)))
    assert (engine.row()["label"], engine.row()["title"]) == (label, title)


def test_a_goal_is_a_prompt_once_and_only_if_the_person_set_it(read):
    def goal(at, objective, **more):
        return event("thread_goal_updated", at, goal={"objective": objective, "status": "active"}, **more)

    lines = [goal(1, "Pass"), *turn(2, "", goal(3, "Pass"), goal(4, "The model's", turnId="t2"))]
    lines += [goal(10, "Ship"), *turn(11, "Ship")]
    assert read(meta(), *lines) == ["prompt: /goal Pass", FINISHED, "prompt: Ship", FINISHED]


def test_an_imported_session_appears_only_with_its_own_turns(engine, read):
    copied = turn(1, "Old", event("agent_message", 1, message="Done"), count(90, 90), turn_id="external-import-turn-1")
    assert read(meta(), *copied) is None
    own = turn(20, "New", event("agent_message", 21, message="Yes"), count(100, 10, 21))
    assert read(meta(), *copied, *own) == ["prompt: New", "message: Yes", FINISHED]
    assert engine.row()["usage"]["input"] == 10


PLAN_ITEM = event("item_completed", 2, item={"type": "Plan", "text": "Split it"})
PLAN_MESSAGE = item("message", 2, role="assistant", content=[{"text": "<proposed_plan>\nSplit it\n</proposed_plan>"}])


@pytest.mark.parametrize(
    ("originator", "lines", "last"),
    [
        ("codex-tui", turn(1, "Go", PLAN_ITEM), "wait: wants its plan approved"),
        ("codex-tui", turn(1, "Go", PLAN_MESSAGE), "wait: wants its plan approved"),
        ("codex-tui", turn(1, "Go", PLAN_ITEM) + turn(10, "Implement the plan."), FINISHED),
        ("codex_exec", turn(1, "Go", PLAN_ITEM), FINISHED),
        ("codex-tui", turn(1, "Go", PLAN_ITEM, kind="turn_aborted"), "idle: Interrupted"),
        ("codex-tui", turn(1, "Go", kind="turn_aborted", reason="budget_limited"), "idle: Interrupted"),
        ("codex-tui", turn(1, "Go", event("error", 2, message="429"), last_agent_message="So"), "error: 429"),
    ],
)
def test_how_a_turn_ends(read, originator, lines, last):
    assert read(meta(originator=originator), *lines)[-1] == last


@pytest.mark.parametrize("is_hook_first", [True, False])
def test_a_late_stop_hook_does_not_end_the_wait_for_a_plan(engine, read, is_hook_first):
    lines = [meta(), *turn(1, "Go", PLAN_ITEM)]
    read(*(lines[:-1] if is_hook_first else lines))
    engine.now = T + 7
    deliver(engine, "codex", {"session_id": "s", "hook_event_name": "Stop", "turn_id": "t1"})
    read(*lines)
    assert engine.row()["status"] == "waiting"


def test_a_subagent_that_fails_says_so(engine, read):
    read(meta(thread_source="subagent"), *turn(1, "Look", error={"message": "No quota"}))
    assert (engine.row()["status"], engine.row()["outcome"]) == ("ended", "failed")


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "folder"),
    [
        ("apply_patch", PATCH, "edit", "/shop"),
        ("shell", {"command": ["apply_patch", PATCH], "workdir": "api"}, "edit", "/shop/api"),
        ("exec_command", {"cmd": f"cd web && apply_patch <<'EOF'\n{PATCH}EOF\n"}, "edit", "/shop/web"),
        ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}EOF\nls"}, "command", "/shop"),
    ],
)
def test_every_file_of_a_patch_has_its_own_diff(name, arguments, kind, folder):
    made = tools.describe_call(name, arguments, "/shop")
    assert made["kind"] == kind
    assert made["facts"]["files"] == [
        {"path": f"{folder}/a.py"},
        {"path": f"{folder}/b.py", "diff": "@@\n-x\n+it's"},
        {"path": f"{folder}/c.py"},
        {"path": f"{folder}/d.md", "diff": "+d"},
    ]


def test_a_patch_that_is_only_printed_changes_nothing():
    made = tools.describe_call("exec_command", {"cmd": f"cat <<'EOF'\n{PATCH}EOF"}, "/shop")
    assert not made["facts"].get("files")


def test_a_command_in_the_background_gets_its_result_from_the_polls(engine, read):
    running = "Process running with session ID 7\nOutput:\n"
    lines = [meta(), call("c", "exec_command", 1, cmd="pytest", workdir="/shop/api"), output("c", running + "one\n", 2)]
    read(*lines)
    command = engine.events()[1]
    assert (command.get("ok"), command["facts"]["detached"], command["facts"]["folder"]) == (None, True, "/shop/api")
    lines += [call("p", "write_stdin", 3, session_id=7), output("p", running + "1 failed\n", 4)]
    read(*lines, call("q", "write_stdin", 5, session_id=7), output("q", "Process exited with code 1\nOutput:\n", 6))
    command = engine.events()[1]
    assert (command["ok"], command["detail"].split()) == (False, ["one", "1", "failed"])
    assert (command["facts"]["detached"], command["facts"]["exitCode"]) == (False, 1)


def test_a_command_with_no_exit_code_has_not_passed(engine, read):
    read(meta(), call("c", "exec_command", 1, cmd="pytest"), output("c", "sandbox could not start", 2))
    assert "ok" not in engine.events()[1]


@pytest.mark.parametrize(("code", "verdict"), [(1, "failed"), (-1, "unknown")])
@pytest.mark.parametrize("as_item", [True, False])
def test_a_run_that_codex_kills_on_quitting_has_not_failed(engine, read, code, verdict, as_item):
    ended = {"type": "CommandExecution", "id": "c", "command": ["pytest"], "status": "failed", "exit_code": code}
    end = (
        event("item_completed", 9, item=ended) if as_item else event("exec_command_end", 9, call_id="c", exit_code=code)
    )
    running = output("c", '{"chunk_id":"1","session_id":7,"output":""}', 2)
    read(meta(), *turn(0, "Test it", call("c", "exec_command", 1, cmd="pytest"), running), end)
    assert engine.row()["tests"] == verdict
