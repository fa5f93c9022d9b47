"""What the board says of an OpenCode session: its prompts, calls, tokens, ending and opener."""

import json
from contextlib import closing

import pytest

from board.agents.opencode.prompts import without_added_quotes
from tests.agents.feeding import story
from tests.agents.opencode.writing import START, TOKENS, Database, text, tool
from tests.agents.replaying import Recording, deliver, shown, usage_by_model

BUILD = {"command": "make"}
REFUSED = "The user rejected permission to use this specific tool call"
NAMED_MODEL = {"id": "glm-4.6", "providerID": "local"}

ENDINGS = {
    "an answer": ([text("Hi.")], {}, "done"),
    "a step with calls": ([tool("bash", BUILD)], {"finish": "tool-calls"}, None),
    "calls, though the provider says stop": ([tool("bash", BUILD)], {}, None),
    "a reply that is cut off": ([text("Hi")], {"finish": "length"}, "failed"),
    "an unknown finish, which is tried again": ([], {"finish": "unknown"}, None),
    "an error": ([], {"error": {"name": "APIError", "data": {"message": "No credit"}}}, "failed"),
    "an abort": ([], {"error": {"name": "MessageAbortedError"}}, "interrupted"),
    "a refusal": ([tool("bash", BUILD, "error", error=f"{REFUSED}.")], {}, "interrupted"),
    "a refusal in 1.2": ([tool("bash", BUILD, "error", error="PermissionRejectedError({})")], {}, "interrupted"),
    "a refusal with advice": (
        [tool("bash", BUILD, "error", error=f"{REFUSED} with the following feedback:")],
        {},
        None,
    ),
}


def test_how_a_turn_ends(database, following):
    for number, (parts, info, _) in enumerate(ENDINGS.values()):
        database.start(f"ses_{number}").ask(text("Go"))
        database.reply(*parts, **info)
    engine = following.catch_up()
    outcomes = {name: engine.row(f"ses_{number}")["outcome"] for number, name in enumerate(ENDINGS)}
    assert outcomes == {name: outcome for name, (_, _, outcome) in ENDINGS.items()}


def test_a_prompt_sent_during_a_reply_keeps_the_session_working(database, following):
    database.start().ask(text("First"))
    database.reply(text("One."), time={"created": START + 20, "completed": START + 500})
    database.ask(text("Second"))
    assert "idle" not in [event["kind"] for event in following.catch_up().events("ses_1")]


def test_only_what_was_asked_is_a_prompt(database, following):
    database.start().ask(text("<editor context>", synthetic=True), text("Fix @cart.py"), {"type": "file"})
    database.ask(text("Pruned 3 calls", ignored=True))
    database.ask(text("The folder has changed", synthetic=True))
    database.ask({"type": "file", "filename": "shot.png", "url": "data:image/png;base64,AAAA"})
    database.ask({"type": "subtask", "command": "review", "prompt": "You are a reviewer"})
    database.ask(text("Background task completed", synthetic=True))
    database.reply(is_complete=False)
    assert story(shown(following.catch_up(), "ses_1")) == [
        "prompt: Fix @cart.py",
        "prompt: [shot.png]",
        "prompt: /review",
        "other: Background task completed",
    ]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ('"Fix the cart"', "Fix the cart"),
        (r'"Say \"hi\" to C:\dir"', r'Say "hi" to C:\dir'),
        ('Fix "the cart" now', "Fix the cart now"),
        ('"Explain this"\nprint("a b")', 'Explain this\nprint("a b")'),
        ('"word"', '"word"'),
    ],
)
def test_the_quotes_that_run_adds_are_taken_off(stored, typed):
    assert without_added_quotes(stored) == typed


def test_commands_and_patches(database, following):
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-1\n+2\n*** Add File: b.py\n+3\n*** End Patch"
    database.start().ask(text("Go"))
    database.reply(
        tool("bash", {"command": "pytest", "workdir": "api"}, output="", metadata={"exit": 1}),
        tool("bash", BUILD, metadata={"exit": None}),
        tool("bash", BUILD, metadata={}),
        tool("apply_patch", {"patchText": patch}),
        tool("bash", BUILD, "running"),
    )
    engine = following.catch_up()
    calls = [event for event in engine.events("ses_1") if "tool" in event]
    assert [event.get("ok") for event in calls] == [False, False, None, True, None]
    assert (calls[0]["facts"]["exitCode"], calls[0]["facts"]["folder"]) == (1, "/srv/shop/api")
    assert [file["path"] for file in calls[3]["facts"]["files"]] == ["/srv/shop/a.py", "/srv/shop/b.py"]
    assert calls[4]["facts"]["outcome"] == "unfinished"
    assert (engine.row("ses_1")["tests"], engine.row("ses_1")["files"]) == ("failed", 2)


def test_a_question_waits_with_no_plugin(database, following, engine):
    questions = {"questions": [{"question": "Which?"}]}
    engine.now = START / 1000 + 1
    database.start().ask(text("Go"))
    database.reply(tool("question", questions, "running"), is_complete=False)
    assert following.catch_up().row("ses_1")["waitingFor"] == 'asks "Which?"'
    database.rewrite_last_part(tool("question", questions))
    assert following.catch_up().row("ses_1")["status"] == "working"


def test_undo_keeps_the_work_and_its_tokens(database, following):
    prompt = database.start().ask(text("Wrong"))
    database.reply(text("Done."))
    database.execute("UPDATE session SET revert = ?, time_updated = ?", [json.dumps({"messageID": prompt}), START + 29])
    following.catch_up()
    database.connection.executescript("DELETE FROM part; DELETE FROM message; UPDATE session SET revert = NULL")
    database.ask(text("Right"))
    database.reply(text("Done."))
    engine = following.restart().catch_up()
    assert [line.partition(":")[0] for line in story(shown(engine, "ses_1"))] == [
        *("prompt", "message", "idle", "session"),
        *("prompt", "message", "idle"),
    ]
    assert usage_by_model(engine)["glm-4.6"]["input"] == 200


@pytest.mark.parametrize(
    ("version", "parts", "info", "output"),
    [
        ("1.19.5", [], {}, 25),
        ("1.1.11", [], {}, 20),
        ("1.19.5", [], {"tokens": TOKENS | {"total": 1120}}, 20),
        ("1.19.5", [{"type": "step-finish", "tokens": TOKENS}] * 2, {}, 50),
    ],
)
def test_reasoning_and_each_request_count_once(database, following, version, parts, info, output):
    database.start(version=version).ask(text("Go"))
    database.reply(*parts, cost=0.5, **info)
    engine = following.catch_up()
    assert (usage_by_model(engine)["glm-4.6"]["output"], engine.row("ses_1")["cost"]) == (output, 0.5)


@pytest.mark.parametrize(
    ("columns", "history", "label"),
    [
        ({"model": NAMED_MODEL}, "Fix it", "You"),
        ({"model": NAMED_MODEL}, "Other words", "Session"),  # an ACP client
        ({"model": NAMED_MODEL | {"variant": "default"}}, "Fix it", "Session"),  # the SDK
        ({"model": NAMED_MODEL, "time_created": START + 60_000}, "Fix it", "Session"),  # a fork
        ({"model": NAMED_MODEL, "time_created": START - 60_000}, "Fix it", "Session"),
        ({"permission": [{"permission": "question", "action": "deny"}]}, "Fix it", "Agent"),
        ({"model": NAMED_MODEL, "parent_id": "ses_0"}, "Fix it", "Agent"),
        ({"model": NAMED_MODEL}, None, "You"),
        ({}, None, "Session"),
    ],
)
def test_you_needs_the_marks_of_the_terminal(database, following, user_home, columns, history, label):
    if history:
        (user_home / ".local/state/opencode").mkdir(parents=True)
        (user_home / ".local/state/opencode/prompt-history.jsonl").write_text(json.dumps({"input": history}))
    database.start(**columns).ask(text("Fix it"))
    assert following.catch_up().row("ses_1")["label"].split()[0] == label


def test_a_data_folder_from_elsewhere_needs_its_history_to_be_yours(following, tmp_path):
    with closing(Database(tmp_path / "volume/opencode.db")) as database:
        database.start(model=NAMED_MODEL).ask(text("Fix it"))
        following.receiver.add_folder(tmp_path / "volume", is_local=False)
        assert following.catch_up().row("ses_1")["label"] == "Session · ses_1"


def test_the_plugin_alone_gives_waits_retries_endings_and_tokens(engine):
    recording, seen = Recording("opencode/turns"), []
    for payload in recording.hooks:
        engine.now = payload["at"]
        deliver(engine, "opencode", payload)
        row = engine.row(payload["session_id"])
        if payload["hook_event_name"] in ("permission", "answer", "retry"):
            seen.append((row["status"], row["waitingFor"], [warning["kind"] for warning in row["warnings"]]))
    assert seen == [
        *[("waiting", "wants to run touch sub.flag", []), ("working", None, [])],
        *[("waiting", "wants to run touch no", []), ("working", None, [])],
        ("working", None, ["heldUp"]),
    ]
    assert sorted(row["outcome"] for row in engine.rows().values()) == [*["done"] * 5, "failed"]
    assert {row["title"] for row in engine.rows().values()} == {"Shop work", "Look"}
    assert usage_by_model(engine)["glm-4.6"]["input"] > 0


def test_the_database_keeps_the_plugins_labels_and_can_rename(database, following, engine):
    prompt = database.start().ask(text("Go"))
    message = {"id": prompt, "role": "user", "time": {"created": START + 10}}
    payload = {"hook_event_name": "prompt", "session_id": "ses_1", "message": message, "parts": [text("Go")]}
    following.catch_up()
    deliver(engine, "opencode", payload, pid="77", name="Nell", pane="%1")
    deliver(engine, "opencode", {"hook_event_name": "title", "session_id": "ses_1", "session": {"title": "First"}})
    database.execute("UPDATE session SET title = 'Second'")
    row = following.catch_up().row("ses_1")
    assert (row["label"], row["title"]) == ("Nell", "Second")
    assert story(engine.events("ses_1")) == ["session: Session resumed", "prompt: Go"]
    assert engine.events("ses_1")[0]["facts"]["process"]["pid"] == 77


def test_a_turn_that_fails_before_its_first_request(engine):
    error = {"name": "UnknownError", "data": {"message": "Model not found"}}
    deliver(engine, "opencode", {"hook_event_name": "idle", "session_id": "ses_1", "error": error})
    assert (engine.row("ses_1")["outcome"], engine.row("ses_1")["lastSummary"]) == ("failed", "Model not found")
