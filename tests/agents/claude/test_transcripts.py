import pytest

from tests.agents.feeding import (
    RECORDINGS,
    hook,
    line,
    read_transcript,
    recorded_hooks,
    send_hooks,
    story,
    tool_result,
    tool_use,
)
from tests.agents.replaying import is_call
from tests.support import json_lines

FORK = "503e75bb-3d39-4531-94be-1fbb9d682d3b"


def read_recording(engine, name, reverse=False):
    for path in sorted((RECORDINGS / name / "home").rglob("*.jsonl"), reverse=reverse):
        assert read_transcript(engine, path) == {}


@pytest.fixture
def read(engine, tmp_path):
    """Reads lines as a transcript. The clock is at 60 seconds."""

    def read(*lines):
        path = tmp_path / "s.jsonl"
        path.write_bytes(b"".join(item if isinstance(item, bytes) else json_lines(item).encode() for item in lines))
        return read_transcript(engine, path)

    engine.now = 60
    return read


def usage(engine, by="model"):
    rows = engine.usage(by)["rows"]
    return {row["key"]: {name: row[name] for name in ("input", "output", "cacheRead", "cacheWrite")} for row in rows}


def conversation(engine):
    return {s: story(e for e in engine.events(s) if e["kind"] == "prompt" or is_call(e)) for s in engine.rows()}


@pytest.mark.parametrize("name", ["interactive", "headless-basic"])
def test_hooks_alone_and_transcripts_alone_agree(engine, other_engine, name):
    send_hooks(other_engine, *recorded_hooks(name))
    read_recording(engine, name)
    assert conversation(engine) == conversation(other_engine)


def test_rows_of_a_recording(engine):
    read_recording(engine, "interactive")
    assert [
        [row[name] for name in ("label", "chip", "title", "project", "branch")] for row in engine.rows().values()
    ] == [
        ["You · 9acb0ef0", "sonnet-5-6", "Say hello", "shop", "main"],
        ["You · 0c79a633", "opus-5-6", "Shop maintenance", "shop", "main"],
        ["Explore", "haiku-5-5", "Find callers", "shop", "main"],
    ]
    assert {row["status"] for row in engine.rows().values()} == {"quiet", "ended"}


@pytest.mark.parametrize("reverse", [False, True])
def test_a_fork_pays_only_for_its_own_requests(engine, reverse):
    read_recording(engine, "resume-fork-compact", reverse)
    assert usage(engine, "session")[FORK] == {"input": 744, "output": 520, "cacheRead": 25315, "cacheWrite": 2107}
    assert engine.row(FORK)["parent"] is None


def answer(ts, content, output=1, **message):
    counts = {"input_tokens": 50, "output_tokens": output}
    return line("assistant", content, ts, message={"id": "m", "model": "claude-opus-4-8", "usage": counts} | message)


def test_one_message_on_several_lines_counts_once_at_its_largest(engine, read):
    read(answer(1, [{"type": "thinking", "thinking": "Hmm."}]), answer(2, "One."), answer(3, "Two.", 90))
    assert story(engine.events()) == ["thinking: Hmm.", "message: One.", "message: Two."]
    assert engine.row()["usage"] == {"input": 50, "output": 90, "cacheRead": 0, "cacheWrite": 0}


def test_hour_long_cache_writes_cost_more_and_a_synthetic_line_nothing(engine, read):
    writes = {"cache_creation_input_tokens": 10**5, "cache_creation": {"ephemeral_1h_input_tokens": 10**5}}
    read(
        answer(1, "a", usage=writes), answer(2, "API Error", id="n", model="<synthetic>") | {"isApiErrorMessage": True}
    )
    assert [engine.row()[name] for name in ("cost", "unpriced", "chip", "status")] == [1.0, 0, "opus-4-8", "idle"]


def test_an_interrupt_alone_makes_it_idle(engine, read):
    read(line("user", "Go", 1), line("user", [{"type": "text", "text": "[Request interrupted by user]"}], 2))
    assert (engine.row()["status"], engine.events()[-1]["facts"]["outcome"]) == ("idle", "interrupted")


def test_a_rejection_in_the_transcript_clears_the_hooks_wait(engine, read):
    bash = {"tool_name": "Bash", "tool_input": {"command": "rm x"}}
    send_hooks(engine, hook("PreToolUse", tool_use_id="t", **bash), hook("PermissionRequest", **bash))
    call = answer(59, tool_use("t", command="rm x"))
    read(call)
    assert engine.row()["status"] == "waiting"
    read(call, line("user", tool_result("t", "The user doesn't want to proceed with this.", is_error=True), 70))
    assert (engine.row()["status"], story(engine.events())[0]) == ("working", "command: rm x (denied)")


@pytest.mark.parametrize("hooked", [slice(0, 0), slice(0, 3), slice(2, 3)], ids=["none", "all", "late"])
@pytest.mark.parametrize("hooks_first", [True, False])
def test_the_same_words_twice_and_a_prompt_typed_mid_turn(engine, read, hooked, hooks_first):
    prompts = ["yes", "also DB_PASSWORD=fakepass1", "yes"]
    queued = line("attachment", "", 3, attachment={"type": "queued_command", "prompt": prompts[1]})
    spooled = [
        hook("UserPromptSubmit", prompt=text.replace("fakepass1", "[masked]"), prompt_id="p") for text in prompts
    ]
    steps = [
        lambda: send_hooks(engine, *spooled[hooked]),
        lambda: read(line("user", "yes", 1), answer(2, tool_use("t", command="ls")), queued, line("user", "yes", 4)),
    ]
    for step in steps if hooks_first else reversed(steps):
        step()
    prompts_shown = [event["summary"] for event in engine.events() if event["kind"] == "prompt"]
    assert prompts_shown == ["yes", "also DB_PASSWORD=[masked]", "yes"]


def test_injected_text_is_never_the_persons_words_or_the_title(engine, read):
    texts = ["<ide_opened_file>a.py</ide_opened_file>", "Fix it"]
    read(
        line("user", "<task-notification>done</task-notification>", 1),
        line("user", "Base directory for this skill", 2, isMeta=True),
        line("user", "A loop's wake-up", 3, promptSource="system"),
        line("user", [{"type": "text", "text": text} for text in texts], 4),
    )
    assert [event["summary"] for event in engine.events() if event["kind"] == "prompt"] == ["Fix it"]
    assert engine.row()["title"] == "Fix it"


def test_the_persons_title_outranks_the_models(engine, read):
    titles = [{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Its"}]
    read(line("user", "Go", 1), *titles, answer(2, "Gone"))
    assert (engine.row()["title"], engine.row()["count"]) == ("Mine", 2)


@pytest.mark.parametrize(
    ("first", "later", "label"),
    [("cli", "sdk-cli", "You · s"), ("sdk-cli", "cli", "Agent"), (None, "cli", "Session · s")],
)
def test_the_first_line_decides_the_label(engine, read, first, later, label):
    read(line("user", "a", 1, entrypoint=first), line("user", "b", 2, entrypoint=later))
    assert engine.row()["label"] == label


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-cli"])
def test_a_transcript_never_takes_a_runs_name_away(engine, read, entrypoint):
    send_hooks(engine, hook("SessionStart"), agent="review-45", task="45-cart.md")
    read(line("user", "a", 1, entrypoint=entrypoint))
    assert engine.row()["label"] == "Review · #45"


def test_old_releases_keep_subagents_and_titles_in_the_one_file(engine, read):
    def side(item, parent):
        return item | {"isSidechain": True, "parentUuid": parent}

    tasks = [tool_use(kind, "Task", subagent_type=kind, prompt=f"do {kind}")[0] for kind in ("Plan", "Explore")]
    read(
        *({"type": "summary", "summary": title, "leafUuid": leaf} for title, leaf in [("Ours", "u7"), ("Not", "x")]),
        answer(1, tasks),
        side(line("user", "do Explore", 2), None),
        side(line("user", "do Plan", 3), None),
        side(answer(4, "explored", id="e", model="claude-haiku-4-5"), "u2"),
        side(answer(5, "planned", id="p"), "u3"),
        line("user", tool_result("Explore", "explored"), 6),
        line("user", tool_result("Plan", "planned"), 7),
    )
    assert {
        row["label"]: (row["parent"], row["chip"], story(engine.events(s))) for s, row in engine.rows().items()
    } == {
        "Session · s": (None, "opus-4-8", ["subagent: Plan:", "subagent: Explore:"]),
        "Explore": ("s", "haiku-4-5", ["prompt: do Explore", "message: explored", "end: Finished"]),
        "Plan": ("s", "opus-4-8", ["prompt: do Plan", "message: planned", "end: Finished"]),
    }
    assert engine.row()["title"] == "Ours"


def test_untidy_and_unknown_lines_cost_no_neighbour(engine, read):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUFB" * 7_500_000}}
    odd = json_lines(line("user", "a\ud83d BYTE \u2028b", 3)).encode().replace(b"BYTE", b"\xff").replace(b"\n", b"\r\n")
    first = line("user", "first", 1)
    skipped = read(
        b"\xef\xbb\xbf" + json_lines(first).encode() + b"\n",
        line("user", [image], 2),
        odd,
        {"type": "from-the-future"},
        b'{"half\n',
        line("user", "bad time", 4, timestamp="soon"),
        first,
        line("user", "last", 5),
        json_lines(line("user", "still being written", 6)).encode()[:-9],
    )
    assert engine.summaries() == ["first", "[image/png, 22 MB, not stored]", "a\ufffd \ufffd b", "last"]
    assert (sum(skipped.values()), skipped["unknown line type 'from-the-future'"]) == (3, 1)


@pytest.mark.parametrize("hooked", [False, True])
def test_the_same_words_after_a_cut_are_new_events(engine, read, hooked):
    def turn(ts):
        if hooked:
            engine.now = ts - 1
            stop = hook("Stop", last_assistant_message="Done.", prompt_id=f"p{ts}")
            send_hooks(engine, hook("UserPromptSubmit", prompt="continue"), stop)
        interrupt = line("user", "[Request interrupted by user]", ts + 3)
        return line("user", "continue", ts), answer(ts + 1, "Done.", id=f"m{ts}", stop_reason="end_turn"), interrupt

    read(*turn(1))
    read(*turn(50))
    expected = ["prompt: continue", "message: Done.", "idle: Finished its turn", "idle: Interrupted"]
    assert story(engine.events()) == expected * 2
    assert engine.row()["usage"]["input"] == 100


def test_equal_prompts_in_one_millisecond_are_two_events_however_the_file_begins(engine, read):
    twins = [line("user", "yes", 5) | {"uuid": uuid} for uuid in "ab"]
    read(line("user", "yes", 1), *twins)
    read(*twins)
    assert [event["ts"] for event in engine.events()] == [1, 5, 5]


def test_a_subagents_first_prompt_after_a_cut_does_not_replace_its_task(engine, read):
    read(line("user", "Find callers", 1, agentId="x", parentUuid=None))
    read(line("user", "Now the tests", 9, agentId="x", parentUuid="u1"))
    assert engine.summaries("agent-x") == ["Find callers", "Now the tests"]


def test_a_headless_resume_after_a_cut_keeps_the_label(engine, read):
    read(line("user", "a", 1, entrypoint="cli"))
    read(line("user", "b", 2, entrypoint="sdk-cli", parentUuid="u1"))
    assert engine.row()["label"] == "You · s"


def test_a_file_that_begins_with_an_ignored_line_is_not_taken_for_a_cut_one(engine, read):
    progress = {"type": "progress", "sessionId": "s", "uuid": "p", "parentUuid": None}
    read(progress, line("user", "a", 1, entrypoint="sdk-cli", parentUuid="p"))
    assert engine.row()["label"] == "Agent"
