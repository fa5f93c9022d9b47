"""Cline's files, hooks and ACP calls, in the shapes that release 3.0.76 gave in real runs."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing

import pytest

from board.agents.cline import prompts
from board.agents.cline.spec import SPEC
from board.receivers.driven.calls import Call
from tests.agents.feeding import story
from tests.agents.replaying import Follower, Recording, deliver, shown, usage_by_model

ID = "1798288277000_7dkc3"
START = 1798288277
PASSED = {"result": "=== 3 passed in 0.1s ===", "success": True}
FAILED = {"result": "[Command exited with code 1]", "error": "Command exited with code 1", "success": False}
ABORTED = {"result": "", "error": "Command failed: Command was aborted", "success": False}
FINISHED = "idle: Finished its turn"


class Cline:
    """Writes one session as Cline does. Each step takes a second."""

    def __init__(self, follower, session=ID):
        self.follower, self.engine, self.id = follower, follower.engine, session
        self.folder = follower.user_home / ".cline/data/sessions" / session
        self.messages, self.now = [], START
        self.state = {"source": "cli", "pid": 2**22 + 1, "interactive": True, "enable_spawn": True}
        self.state |= {"enable_teams": True, "cwd": "/srv/shop", "started_at": START}

    def tick(self):
        self.now = self.engine.now = self.now + 1
        return self.now

    def add(self, role, content, **more):
        ts = self.tick()
        self.messages.append({"id": f"msg_{ts}", "role": role, "content": content, "ts": ts * 1000} | more)
        return self

    def prompt(self, text, **more):
        content = [{"type": "text", "text": f'<user_input mode="act">{text}</user_input>'}]
        return self.add("user", content, **{"id": f"uuid-{self.now}"} | more)

    def reply(self, *content):
        metrics = {"inputTokens": 100, "outputTokens": 5, "cacheReadTokens": 60, "cacheWriteTokens": 30}
        return self.add("assistant", list(content), metrics=metrics, modelInfo={"id": "glm-4.6"})

    def says(self, text):
        return self.reply({"type": "text", "text": text})

    def calls(self, name, given):
        return self.reply({"type": "tool_use", "id": "call_0", "name": name, "input": given})

    def gets(self, content, **more):
        return self.add("user", [{"type": "tool_result", "tool_use_id": "call_0", "content": content} | more])

    def write(self, name, document):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(json.dumps(document))
        os.utime(self.folder / name, (self.now, self.now))

    def save(self, status, **state):
        """Gives the row's status and outcome."""
        self.tick()
        self.write(f"{self.id}.messages.json", {"messages": self.messages})
        self.write(f"{self.id}.json", self.state | {"status": status, "ended_at": self.now} | state)
        self.follower.catch_up()
        return self.shown()

    def shown(self):
        row = self.engine.row(self.id)
        return row["status"], row["outcome"]

    def story(self):
        return story(shown(self.engine, self.id))

    def hook(self, name, context=(), **payload):
        head = {"hookName": name, "sessionContext": {"rootSessionId": self.id}, "agent_id": "lead", "at": self.tick()}
        deliver(self.engine, "cline", head | payload, **dict(context))


@pytest.fixture
def cline(engine, user_home):
    with closing(Follower(SPEC, engine, user_home)) as follower:
        yield Cline(follower)


def test_the_status_shows_what_the_messages_do_not_yet(cline):
    assert cline.save("running", prompt='<user_input mode="act">Fix it</user_input>') == ("working", None)
    assert cline.story() == ["prompt: Fix it"]
    assert cline.prompt("Fix it").calls("run_commands", {"commands": ["make", "ls"]}).save("pending")[0] == "waiting"
    assert cline.engine.row(ID)["waitingFor"] == "wants to run make; ls"
    assert [cline.save(status)[0] for status in ("running", "pending", "running")] == ["working", "waiting", "working"]
    assert cline.gets([PASSED, FAILED]).says("Fixed.").save("running") == ("working", None)
    assert cline.save("idle") == ("idle", "done")
    assert cline.save("running") == ("working", None)
    assert cline.prompt("More").save("idle") == ("idle", "interrupted")
    work = ["command: make", "command: ls (failed)", "wait: wants to run make; ls", "message: Fixed.", FINISHED]
    assert [line.replace("check:", "command:") for line in cline.story()] == [
        "prompt: Fix it",
        *work,
        "prompt: More",
        "idle: Interrupted",
    ]


@pytest.mark.parametrize(
    ("commands", "results", "verdict"),
    [
        (["pytest", "false"], [PASSED, FAILED], "passed"),
        (["pytest", "git status"], [FAILED, {"result": "", "success": True}], "failed"),
        (["pytest", "ls"], [PASSED], "unknown"),
        (["pytest"], [ABORTED], "unknown"),
        (["pytest"], [{"result": "[Command is still running. Output will go on in x]", "success": True}], "unknown"),
        ([{"command": "pytest", "args": ["-k", "a b"]}], json.dumps([FAILED]), "failed"),
        ("pytest", [PASSED], "passed"),
    ],
)
def test_each_command_of_a_call_has_its_own_result(cline, commands, results, verdict):
    cline.prompt("Test").calls("run_commands", {"commands": commands}).gets(results).says("Ran.").save("idle")
    assert cline.engine.row(ID)["tests"] == verdict


def test_a_driven_call_has_the_same_results():
    call = Call("turn-1", "/srv/shop", SPEC)
    call.update({"title": "run_commands: a", "kind": "execute", "rawInput": {"commands": ["pytest", "false"]}})
    call.update({"status": "completed", "rawOutput": [PASSED, FAILED]})
    found = [(event["id"], event["cmd"], event["ok"], event["facts"]["exitCode"]) for event in call.events()]
    assert found == [("turn-1", "pytest", True, 0), ("turn-1-1", "false", False, 1)]


def test_edits_count_only_if_they_were_made(cline):
    patch = "*** Begin Patch\n*** Add File: a.py\n+1\n*** Update File: b.py\n@@\n-1\n+2\n*** End Patch"
    cline.prompt("Edit").calls("apply_patch", {"input": patch}).gets(json.dumps({"result": "", "success": True}))
    cline.calls("editor", {"path": "c.py", "old_text": "1"}).gets(json.dumps({"error": "No match", "success": False}))
    cline.calls("editor", {"path": "d.py"}).gets('{"error":"This tool call was rejected by the user"}', is_error=True)
    cline.save("running")
    assert cline.story()[1:] == ["edit: Edit a.py, b.py", "edit: Edit c.py (failed)", "edit: Write d.py (denied)"]
    assert cline.engine.row(ID)["files"] == 2


DEAD = {"metadata": {"terminal_marker": "failed_external_process_exit"}}


def test_a_resumed_session_has_not_failed_although_cline_says_so(cline):
    assert cline.prompt("One").says("Done.").save("completed") == ("ended", "done")
    assert cline.save("idle") == ("idle", "done")
    assert cline.prompt("Two").calls("run_commands", {"commands": ["ls"]}).save("pending") == ("waiting", None)
    assert cline.save("failed", **DEAD) == ("waiting", None)
    assert cline.gets([PASSED]).says("Done again.").save("failed", **DEAD) == ("ended", "done")
    assert not any("process" in event["facts"] for event in cline.engine.events(ID))


@pytest.mark.parametrize(
    ("status", "state", "outcome"),
    [("failed", DEAD, "died"), ("failed", {}, "failed"), ("cancelled", {}, "interrupted")],
)
def test_a_run_that_stops_before_its_final_answer_is_not_done(cline, status, state, outcome):
    cline.prompt("Go").says("I think so.").add("user", "[SYSTEM] This run is not complete")
    assert cline.save(status, **state) == ("ended", outcome)


def test_a_prompt_that_steers_a_turn_does_not_end_it(cline):
    cline.prompt("Go").calls("skills", {}).gets("ok").prompt("Faster", id="msg_steer").says("Done.").save("idle")
    assert cline.story() == ["prompt: Go", "tool: skills", "prompt: Faster", "message: Done.", FINISHED]


@pytest.mark.parametrize(
    ("state", "label"),
    [
        ({}, "You"),
        ({"interactive": False}, "Agent"),
        ({"enable_teams": False}, "Session"),
        ({"source": "core"}, "Session"),
        ({"metadata": {"sessionHistoryOrigin": {"mode": "automation"}}}, "Agent"),
    ],
)
def test_only_a_terminal_or_an_editor_is_a_person(cline, state, label):
    cline.prompt("Hi").save("running", **state)
    assert cline.engine.row(ID)["label"].split()[0] == label


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ('<user_input mode="act">a </user_input> b</user_input>', "a </user_input> b"),
        ('<user_input mode="act"><mode_notice>Switched.</mode_notice>\nGo</user_input>', "Go"),
        ('<user_input mode="act"><user_command slash="ship">Long\ntext</user_command> now</user_input>', "/ship now"),
    ],
)
def test_a_prompt_is_shown_as_it_was_typed(stored, typed):
    assert prompts.as_typed(stored) == typed


def test_a_forks_copies_and_imported_messages_add_no_tokens(cline):
    cline.prompt("One").says("Done.").save("completed")
    imported = {"metadata": {"importedFrom": {"importedAt": cline.now}}}
    for name, state in (("fork", {}), ("import", imported)):
        copy = Cline(cline.follower, name)
        copy.now = cline.now + 10 * len(name)
        copy.messages = [message | ({"id": f"new-{message['id']}"} if state else {}) for message in cline.messages]
        copy.prompt("Two").says("Done.").save("idle", started_at=cline.now, **state)
    assert usage_by_model(cline.engine) == {"glm-4.6": {"input": 30, "output": 15, "cacheRead": 180, "cacheWrite": 90}}


@pytest.mark.parametrize("name", [f"{ID}.json", f"{ID}.messages.json"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_half_written_file_changes_nothing(cline, name, kept):
    cline.prompt("Go").calls("run_commands", {"commands": ["ls"]}).save("pending")
    before = cline.engine.events(ID)
    (cline.folder / name).write_bytes((cline.folder / name).read_bytes()[:kept])
    asyncio.run(cline.follower.receiver.catch_up())
    assert cline.engine.events(ID) == before
    assert [failure.path for failure in cline.follower.receiver.failures] == [str(cline.folder / name)]
    assert cline.gets([PASSED]).says("Done.").save("idle") == ("idle", "done")


@pytest.mark.parametrize(("status", "outcome"), [("cancelled", "interrupted"), ("failed", "failed")])
def test_the_database_ends_a_subagent_whose_file_is_still_empty(cline, status, outcome):
    cline.prompt("Go").calls("spawn_agent", {"task": "Look"}).save("running")
    cline.write("rev__x1.messages.json", {"messages": []})
    child, database = f"{ID}__teamtask__rev__x1", cline.folder.parents[1] / "db/sessions.db"
    database.parent.mkdir()
    columns = "session_id, is_subagent, status, prompt, started_at, ended_at, updated_at, cwd, model"
    for each, expected in (("running", ("working", None)), (status, ("ended", outcome))):
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS sessions ({columns}, PRIMARY KEY (session_id))")
            connection.execute("REPLACE INTO sessions VALUES (?, 1, ?, 'Look', ?, 0, 0, '', '')", (child, each, START))
        row = cline.follower.restart().catch_up().row(child)
        assert (row["status"], row["outcome"], row["parent"], row["agentName"]) == (*expected, ID, "rev")


def test_a_hooks_result_comes_first_and_stays(cline):
    cline.hook("agent_start")
    cline.prompt("Go").calls("ask_question", {"question": "Which?", "options": ["A", "B"]}).save("running")
    assert cline.engine.row(ID)["waitingFor"] == 'asks "Which?"'
    result = {"id": "call_0", "name": "ask_question", "input": {"question": "Which?"}, "output": "A", "durationMs": 9}
    cline.hook("tool_result", tool_result=result)
    assert [cline.shown(), cline.save("running")] == [("working", None)] * 2


def test_a_teammates_hooks_do_not_end_the_leads_turn(cline):
    cline.hook("agent_start")
    cline.hook("tool_call", tool_call={"id": "c", "name": "team_run_task", "input": {"task": "Look"}})
    cline.hook("agent_start", agent_id="mate")
    cline.hook("agent_end", agent_id="mate", turn={"outputText": "Looked."})
    assert cline.shown() == ("working", None)
    cline.hook("agent_end")
    cline.hook("agent_start", agent_id="lead-after-a-change-of-model")
    cline.hook("agent_error", agent_id="lead-after-a-change-of-model")
    assert cline.shown() == ("idle", "failed")


@pytest.mark.parametrize(
    ("client", "is_its_own"),
    [
        ({"clientStarted": START - 3}, True),
        ({"clientStarted": START - 300}, False),
        ({"clientStarted": START + 300, "clientResumed": ID}, True),
        ({"clientStarted": START - 3, "clientResumed": "another"}, False),
    ],
)
def test_a_session_in_the_hub_takes_only_its_own_clients_labels(cline, client, is_its_own):
    cline.hook("agent_start", {"hub": 7, "pid": 8, "name": "Nell"} | client)
    facts = cline.engine.events(ID)[0]["facts"]
    assert (cline.engine.row(ID)["label"] == "Nell", "process" in facts) == (is_its_own, is_its_own)


def test_the_turns_of_a_real_run_end_as_they_did(cline):
    Recording("cline/turns").install(cline.follower.user_home / ".cline")
    cline.engine.now = START + 200
    events = cline.follower.catch_up().events("1798288277234_7dkc3")
    assert story(event for event in events if event["kind"] in ("idle", "error", "session", "end")) == [
        *[FINISHED] * 2,
        *["idle: Interrupted"] * 2,
        "error: bad request here",
        *[FINISHED] * 2,
        "session: Compacted the conversation",
        "end: Session ended",
    ]


def test_a_call_names_the_subagent_that_it_started(cline):
    Recording("cline/basic").install(cline.follower.user_home / ".cline")
    events = cline.follower.catch_up().events("1798269991567_4bums")
    [call] = [event for event in events if event["kind"] == "subagent"]
    assert call["summary"] == "Subagent: Skim README.md and report."
    assert cline.engine.row(call["facts"]["child"])["parent"] == "1798269991567_4bums"
