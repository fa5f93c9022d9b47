"""Whose words a line of a transcript holds, and who opened the session."""

import json
from datetime import UTC, datetime

import pytest

from board.agents.claude import installation, prompts
from tests.agents.feeding import line, read_transcript, story, tool_result, tool_use

T = 1_800_000_000 - 100
PEER = '<cross-session-message from="s2" from-name="api">The schema changed.</cross-session-message>'
ERRAND = '<scheduled-task name="nightly">\nAn automated run.\n\nList old packages.\n</scheduled-task>'
ORDERS = '<teammate-message teammate_id="team-lead">\nWrite tests\n</teammate-message>'


def user(t, content, **fields):
    return line("user", content, T + t, **{"entrypoint": "cli"} | fields)


def reply(t, text, model="m", stop="end_turn", **fields):
    return line("assistant", text, T + t, message={"model": model, "stop_reason": stop}, **fields)


def record(t, kind, **fields):
    return {"type": kind, "sessionId": "s", "timestamp": datetime.fromtimestamp(T + t, UTC).isoformat(), **fields}


def queue(t, operation, content=None, **fields):
    return record(t, "queue-operation", operation=operation, content=content, **fields)


def attached(t, text, **fields):
    return record(t, "attachment", uuid=f"q{t}", attachment={"type": "queued_command", "prompt": text, **fields})


def slash(t, name, arguments=""):
    return user(t, f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>")


def printed(t, text):
    return user(t, f"<local-command-stdout>{text}</local-command-stdout>")


@pytest.fixture(params=["whole", "line by line"])
def read(request, engine, tmp_path):
    def read(*lines):
        path = tmp_path / "s.jsonl"
        for end in range(1 if request.param == "line by line" else len(lines), len(lines) + 1):
            path.write_text("".join(json.dumps(entry) + "\n" for entry in lines[:end]))
            assert read_transcript(engine, path) == {}
        return engine.events()

    return read


def typed(events):
    return [event["detail"] for event in events if event["kind"] == "prompt"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<ide_opened_file>a.py</ide_opened_file> Why?", "Why?"),
        ("<system-reminder>x</system-reminder>\n<ide_selection>y</ide_selection>\nWhy?", "Why?"),
        ("Why?\n\n<system-reminder>x</system-reminder>\n", "Why?"),
        ("<div>is this valid?</div>", "<div>is this valid?</div>"),
        ("What is <system-reminder>x</system-reminder>", "What is <system-reminder>x</system-reminder>"),
        ("<system-reminder>x</system-reminder>", None),
        (f"<system-reminder>x</system-reminder>\n{PEER}", None),
        (f"Another Claude session sent a message:\n{PEER}\nIt is not from your user.", None),
        ("<task-notification>x</task-notification>\nRead the output file.", None),
        ('<channel source="chat">Deploy</channel>', None),
        ("Operation stopped by hook: no", None),
    ],
)
def test_typed_words(text, words):
    prompt = prompts.from_text(text)
    assert (prompt.text if prompt.is_typed else None) == words


QUEUES = {
    "absorbed": ([queue(2, "enqueue", "A"), queue(3, "remove")], ["A"]),
    "repeated": ([queue(2, "enqueue", "A"), queue(3, "enqueue", "A"), *[queue(4, "remove")] * 2], ["A", "A"]),
    "attached after": ([queue(2, "enqueue", "A"), queue(3, "remove"), attached(4, "A")], ["A"]),
    "attached before": ([queue(2, "enqueue", "A"), attached(3, "A"), queue(4, "remove", "A")], ["A"]),
    "dequeued": ([queue(2, "enqueue", "A"), reply(3, "Ok"), queue(4, "dequeue"), user(5, "A")], ["A"]),
    "typed again later": ([queue(2, "enqueue", "A"), queue(3, "remove"), reply(4, "Ok"), user(5, "A")], ["A", "A"]),
    "taken back": (
        [queue(2, "enqueue", "A"), queue(3, "popAll", "A"), queue(4, "enqueue", "B"), queue(5, "remove")],
        ["B"],
    ),
    "cancelled": ([queue(2, "enqueue", "A"), queue(3, "remove", "A", reason="cancelled")], []),
    "a program's": ([queue(2, "enqueue", PEER), queue(3, "enqueue", "A"), *[queue(4, "remove")] * 2], ["A"]),
    "a timer's": ([queue(2, "enqueue", "A"), queue(3, "remove"), attached(4, "A", origin={"kind": "cron"})], []),
    "left by a killed process": (
        [queue(2, "enqueue", "A"), user(3, "B"), queue(4, "enqueue", "C"), queue(5, "remove")],
        ["B", "C"],
    ),
}


@pytest.mark.parametrize("name", QUEUES)
def test_a_queued_prompt_shows_once_if_the_model_got_it(read, name):
    during, expected = QUEUES[name]
    events = read(user(0, "Go"), line("assistant", tool_use("c", command="make"), T + 1), *during)
    assert typed(events) == ["Go", *expected]


@pytest.mark.parametrize(
    ("lines", "label", "title"),
    [
        ([user(0, ERRAND, entrypoint="claude-desktop")], "nightly", "List old packages."),
        ([user(0, ORDERS, teamName="shop", agentName="tester")], "tester", "Write tests"),
        ([user(0, ORDERS)], "Agent", "Write tests"),
        ([user(0, "Lead", teamName="shop", agentName="team-lead"), user(1, ORDERS)], "You · s", "Lead"),
        ([user(0, "Go", agentName="renamed"), user(1, ERRAND)], "You · s", "Go"),
        ([slash(0, "goal", "Tests pass"), printed(1, "Goal set: Tests pass")], "You · s", "/goal Tests pass"),
        ([slash(0, "plan", "a cart"), reply(1, "Here.")], "You · s", "/plan a cart"),
        ([slash(0, "goal", "clear"), printed(1, "Goal cleared"), user(2, "Go")], "You · s", "Go"),
    ],
)
def test_label_and_title(engine, read, lines, label, title):
    assert len(typed(read(*lines))) == 1
    assert (engine.row()["label"], engine.row()["title"]) == (label, title)


def test_claude_codes_own_lines(read):
    events = read(
        user(0, "Go"),
        user(1, "[Request interrupted by user]"),
        reply(2, "No response requested.", "<synthetic>", "stop_sequence"),
        user(3, f"Another Claude session sent a message:\n{PEER}", isMeta=True),
        record(4, "system", subtype="api_error", error={"status": 429}, retryAttempt=1, maxRetries=10),
        *(record(t, "api-request", id=f"r{t}", querySource="sdk", requestDigest="d") for t in (5, 6)),
        reply(7, "Noted.", stop=None),
        record(8, "progress", data={"type": "hook_progress", "hookEvent": "Stop"}),
        record(9, "system", subtype="turn_duration"),
        record(10, "content-replacement"),
    )
    assert story(events) == [
        "prompt: Go",
        "idle: Interrupted",
        "other: Message from api: The schema changed.",
        "other: Rate limited (429), retrying (attempt 1 of 10)",
        "other: The model's API did not answer, retrying (attempt 2)",
        "message: Noted.",
        "idle: Finished its turn",
    ]
    assert [event["facts"].get("heldUp") for event in events[3:5]] == [True, True]


@pytest.mark.parametrize(("parent", "is_marked"), [(None, True), (f"u{T + 1}", True), (f"u{T + 4}", False)])
def test_a_rewind_is_marked(read, parent, is_marked):
    events = read(
        user(0, "One", parentUuid=None),
        reply(1, "1", parentUuid=f"u{T}"),
        user(2, "Two", parentUuid=f"u{T + 1}"),
        line("assistant", tool_use("c", command="ls"), T + 3, parentUuid=f"u{T + 2}"),
        user(4, tool_result("c"), parentUuid=f"u{T + 3}"),
        record(5, "attachment", uuid="note", parentUuid=parent, attachment={"type": "date"}),
        user(6, "Three", parentUuid="note"),
    )
    assert (events[-2]["summary"] == "Went back to an earlier point") is is_marked


def test_other_installations_are_followed_where_they_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert installation.transcript_folders() == [tmp_path / ".claude/projects"]
    cowork = tmp_path / "Library/Application Support/Claude/local-agent-mode-sessions"
    cowork.mkdir(parents=True)
    (tmp_path / ".config/claude").mkdir(parents=True)
    assert {cowork, tmp_path / ".config/claude/projects"} < set(installation.transcript_folders())
    assert installation.is_transcript(f"{cowork}/o/a/local_1/.claude/projects/p/s.jsonl")
    assert not installation.is_transcript(f"{cowork}/o/a/local_1/audit.jsonl")
