"""Real runs of Codex and Gemini CLI, through hooks, transcripts, and both in any order."""

import json
import random
from collections import Counter

import msgspec
import pytest

from board.model.cleaning import BadEvent
from board.model.fields import timestamp
from board.receivers.tail.reader import ReadOffset, read_part
from board.system.config import Masking
from tests.agents.feeding import story
from tests.agents.replaying import Recording, deliver, shown, usage_by_model
from tests.inprocess import Engine

CODEX = [f"codex/{name}" for name in ("direct-tools", "headless-basic", "interactive", "resume-fork")]
GEMINI = [f"gemini/{name}" for name in ("headless-basic", "interactive", "resume")]
PROMPT_HOOKS = ("UserPromptSubmit", "BeforeAgent")


def history(engine):
    """By session, all but what only a hook can tell."""
    told = {session: story(shown(engine, session)) for session in engine.rows()}
    return {
        session: [line for line in lines if not line.startswith(("wait:", "end:", "session: Session", "other: Ans"))]
        for session, lines in told.items()
    }


def calls_made(engine):
    events = [event for session in engine.rows() for event in engine.events(session)]
    return Counter(event["tool"] for event in events if "tool" in event and event["kind"] != "wait")


def calls_served(recording):
    return recording.expected["tool_calls"]


def play_live(recording, engine, folder):
    """Each line and payload in the order of their times. Yields each payload once it has been delivered."""
    steps = [(payload["at"], None, payload) for payload in recording.hooks]
    for path in recording.install(folder):
        at = 0
        for text in path.read_text().splitlines(keepends=True):
            line = json.loads(text)
            at = max(
                [
                    at,
                    *(
                        timestamp(part["timestamp"])
                        for part in [line, *line.get("toolCalls", ())]
                        if "timestamp" in part
                    ),
                ]
            )
            steps.append((at, path, text))
        path.write_text("")
    positions = {}
    for engine.now, path, step in sorted(steps, key=lambda step: step[0]):
        if path is None:
            deliver(engine, recording.source.name, step)
            yield step
            continue
        with path.open("a") as file:
            file.write(step)
        part = read_part(
            str(path), recording.source.files.parser, *positions.get(path, (ReadOffset(), None)), Masking()
        )
        # As the cache keeps it between reads.
        translator = msgspec.json.decode(msgspec.json.encode(part.state.parser), type=recording.source.files.parser)
        positions[path] = part.offset, part.state._replace(parser=translator)
        engine.ingest.merge(part.events)


@pytest.mark.parametrize("name", CODEX + GEMINI)
def test_every_order_gives_the_served_tokens_and_calls_once(name, engine, tmp_path):
    recording = Recording(name)
    recording.read(engine)
    alone = history(engine)
    orders = {
        "hooks first": lambda engine: (recording.send_hooks(engine), recording.read(engine)),
        "transcripts first": lambda engine: (recording.read(engine), recording.send_hooks(engine)),
        "live": lambda engine: list(play_live(recording, engine, tmp_path / "live")),
    }
    assert usage_by_model(engine) == recording.expected["usage"]
    assert calls_made(engine) == calls_served(recording)
    for order, play in orders.items():
        other = Engine(tmp_path / order)
        play(other)
        assert history(other) == alone, order
        assert usage_by_model(other) == recording.expected["usage"], order

        logs = {session: other.log(session).read_bytes() for session in alone}
        recording.read(other.restart("without cache"))
        assert {session: other.log(session).read_bytes() for session in alone} == logs, f"{order}, read again"
        counts = {session: row["count"] for session, row in other.rows().items()}
        recording.send_hooks(other)
        assert {session: row["count"] for session, row in other.rows().items()} == counts, f"{order}, sent again"
        assert {row["status"] for row in other.rows().values()} <= {"ended", "idle", "quiet"}
        other.close()


@pytest.mark.parametrize("name", CODEX + GEMINI)
def test_hooks_alone_give_each_prompt_once_and_codex_s_calls(name, engine):
    recording = Recording(name)
    recording.send_hooks(engine)
    events = sorted((event for row in engine.rows() for event in engine.events(row)), key=lambda event: event["ts"])
    prompts = [event["summary"] for event in events if event["kind"] == "prompt" and event["id"] != "start"]
    assert prompts == [hook["prompt"] for hook in recording.hooks if hook["hook_event_name"] in PROMPT_HOOKS]
    assert calls_made(engine) == (calls_served(recording) if name in CODEX else {})
    assert engine.row(recording.session)["label"].startswith("Session · ")


STATUS_AFTER = {
    **dict.fromkeys((*PROMPT_HOOKS, "PreToolUse", "PostToolUse", "BeforeTool", "AfterTool"), "working"),
    **dict.fromkeys(("PermissionRequest", "Notification"), "waiting"),
    **dict.fromkeys(("Stop", "Interrupt", "AfterAgent"), "idle"),
    "SessionEnd": "ended",
}


@pytest.mark.parametrize("name", CODEX + GEMINI)
def test_the_status_is_true_at_every_hook(name, engine, tmp_path):
    for payload in play_live(Recording(name), engine, tmp_path / "live"):
        if (expected := STATUS_AFTER.get(payload["hook_event_name"])) and (row := engine.row(payload["session_id"])):
            assert row["status"] == expected, payload


def test_codex_s_terminal_session(engine):
    recording = Recording("codex/interactive")
    recording.read(engine)
    recording.send_hooks(engine)
    row = engine.row(recording.session)
    assert (row["label"], row["title"], row["branch"]) == ("You · 01a2ac6a", "Shop maintenance", "main")
    assert story(shown(engine, recording.session))[7:20] == [
        "prompt: Delete the readme",
        "command: rm README.md (denied)",
        "wait: wants to run rm README.md",
        "idle: Interrupted",
        "prompt: Let the board decide",
        "command: touch board.txt",
        "wait: wants to run touch board.txt",
        "message: Board decided.",
        "idle: Finished its turn",
        "prompt: Run the slow check",
        "command: sleep 40 (interrupted)",
        "idle: Interrupted",
        "prompt: Write an essay",
    ]


def test_gemini_keeps_what_a_cancel_and_a_compression_took_from_the_model(engine):
    recording = Recording("gemini/interactive")
    recording.read(engine)
    recording.send_hooks(engine, entrypoint="terminal")
    assert engine.row(recording.session)["label"] == "You · 769a9f38"
    assert story(shown(engine, recording.session))[7:] == [
        "prompt: Delete the readme",
        "command: rm README.md (denied)",
        "wait: wants to run rm README.md",
        "idle: Interrupted",
        "prompt: Write an essay",
        "idle: Interrupted",
        "session: Compacted the conversation",
        "prompt: Say hello",
        "message: Hello again.",
        "idle: Finished its turn",
        "end: Session ended",
    ]


@pytest.mark.parametrize("hooks_first", [True, False])
@pytest.mark.parametrize(
    ("name", "nickname", "chip"),
    [("codex/headless-basic", "Einstein", "gpt-6-luna"), ("gemini/headless-basic", "finder", "gemini-2.5-flash")],
)
def test_a_labelled_run_has_its_subagent_plan_diff_and_failed_test(name, nickname, chip, hooks_first, engine):
    recording = Recording(name)
    steps = [lambda: recording.read(engine), lambda: recording.send_hooks(engine, name="Nell", task="45-cart.md")]
    for step in reversed(steps) if hooks_first else steps:
        step()
    [child] = engine.rows().keys() - {recording.session}
    row = engine.row(child)
    assert engine.row(recording.session)["label"] == "Nell · #45"
    assert (row["agentName"], row["chip"], row["parent"], row["status"]) == (nickname, chip, recording.session, "ended")
    first = {event["kind"]: event for event in reversed(engine.events(recording.session))}
    assert first["subagent"]["facts"]["child"] == child
    assert [step["state"] for step in first["plan"]["facts"]["plan"]] == ["active", "pending"]
    assert first["edit"]["file"] == "/srv/demo/shop/cart.py"
    assert "\n+    return sum(i['price'] * i['qty'] for i in items)" in first["edit"]["diff"]
    assert first["test"]["ok"] is False
    assert first["test"]["detail"].rstrip().endswith("AssertionError")


@pytest.mark.parametrize("name", ["codex/headless-basic", "codex/interactive", "gemini/interactive"])
def test_a_payload_of_any_shape_is_taken_or_refused_by_name(name, engine):
    recording, chance = Recording(name), random.Random(1)

    def damaged(value):
        if chance.random() < 0.15:
            return chance.choice([None, "", 7, True, [], [None], {}, {"type": []}, "/"])
        return {key: damaged(item) for key, item in value.items()} if type(value) is dict else value

    for payload in recording.hooks * 8:
        kept = {key: payload[key] for key in ("at", "hook_event_name", "session_id")}
        try:
            deliver(engine, recording.source.name, {key: damaged(item) for key, item in payload.items()} | kept)
        except BadEvent as refusal:
            assert "'agent_id'" in str(refusal)
    assert engine.row(recording.session)["source"] == recording.source.name
