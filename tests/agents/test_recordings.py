"""What the recorded runs of Codex and Gemini CLI show, beyond what the conformance suite checks."""

import random
from contextlib import closing

import pytest

from board.model.cleaning import BadEvent
from tests.agents.feeding import story
from tests.agents.replaying import Follower, Recording, calls_made, deliver, shown

CODEX = [f"codex/{name}" for name in ("direct-tools", "headless-basic", "interactive", "resume-fork")]
GEMINI = [f"gemini/{name}" for name in ("headless-basic", "interactive", "resume")]
PROMPT_HOOKS = ("UserPromptSubmit", "BeforeAgent")


@pytest.mark.parametrize("name", CODEX + GEMINI)
def test_hooks_alone_give_codex_s_calls_and_no_label(name, engine):
    recording = Recording(name)
    recording.send_hooks(engine)
    assert calls_made(engine) == (recording.expected["tool_calls"] if name in CODEX else {})
    assert engine.row(recording.session)["label"].startswith("Session · ")


STATUS_AFTER = {
    **dict.fromkeys((*PROMPT_HOOKS, "PreToolUse", "PostToolUse", "BeforeTool", "AfterTool"), "working"),
    **dict.fromkeys(("PermissionRequest", "Notification"), "waiting"),
    **dict.fromkeys(("Stop", "Interrupt", "AfterAgent"), "idle"),
    "SessionEnd": "ended",
}


@pytest.mark.parametrize("name", CODEX + GEMINI)
def test_the_status_is_true_at_every_hook(name, engine, user_home):
    recording = Recording(name)
    with closing(Follower(recording.spec, engine, user_home)) as follower:
        for payload in follower.play(recording):
            expected, row = STATUS_AFTER.get(payload["hook_event_name"]), engine.row(payload["session_id"])
            if expected and row:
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
            deliver(engine, recording.spec.name, {key: damaged(item) for key, item in payload.items()} | kept)
        except BadEvent as refusal:
            assert "'agent_id'" in str(refusal)
    assert engine.row(recording.session)["source"] == recording.spec.name
