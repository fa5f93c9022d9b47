"""What real frameworks and CLIs exported gives the same rows in any order, and counts nothing twice."""

import random
import shutil
from contextlib import closing

import pytest

from board.agents.catalog import AGENTS
from tests.agents.replaying import Follower
from tests.receivers.otlp.exporting import CAPTURES, captured, export, log, picture, served, singly, steps, tokens

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")
CLIS = ("claude", "codex", "gemini")


def logged_bytes(engine):
    return sum(path.stat().st_size for path in engine.home.sessions.iterdir())


@pytest.mark.parametrize("sender", FRAMEWORKS)
def test_a_framework_gives_one_named_row_and_its_subagent(engine, sender):
    export(engine, captured(sender), protobuf=True)
    subagent, main = sorted(engine.rows().values(), key=lambda row: row["label"])
    assert (main["label"], main["chip"], main["outcome"], main["tests"]) == ("shopper", "gpt-5", "failed", "failed")
    assert (subagent["label"], subagent["parent"], subagent["outcome"]) == ("finder", main["id"], "done")
    assert tokens(engine) == served(sender)
    assert [(kind, ok) for kind, _, ok in steps(engine, main["id"])][:10] == [
        *(("prompt", None), ("message", None), ("tool", False), ("test", None), ("subagent", True)),
        *(("message", None), ("idle", None), ("prompt", None), ("message", None), ("idle", None)),
    ]
    summaries = [summary for _, summary, _ in steps(engine, subagent["id"])]
    assert summaries == ["Find the price", "price tea", "3 euros.", "Finished its turn"]


@pytest.mark.parametrize(
    ("sender", "label", "subagent_label"),
    [("claude", "claude-code", "Explore"), ("codex", "codex_exec", "survey"), ("gemini", "gemini-cli", "finder")],
)
def test_a_cli_gives_rows_from_its_telemetry_alone(engine, sender, label, subagent_label):
    export(engine, captured(sender))
    rows = {row["title"]: row for row in engine.rows().values()}
    main = rows["Fix the cart"]
    assert (main["label"], main["source"], main["outcome"], main["tests"]) == (label, sender, "done", "failed")
    assert [(row["label"], row["outcome"]) for row in rows.values() if row["parent"]] == [(subagent_label, "done")]
    assert tokens(engine) == served(sender)
    if sender != "codex":  # which exits from a failed turn before it exports
        assert rows["Break down"]["outcome"] == "failed"


@pytest.mark.parametrize("kind", ["span", "log"])
def test_either_of_claude_codes_signals_has_all_tokens_and_only_spans_say_done(engine, kind):
    export(engine, [record for record in captured("claude") if kind in record])
    assert tokens(engine) == served("claude")
    [main] = (row for row in engine.rows().values() if row["title"] == "Fix the cart")
    assert main["outcome"] == ("done" if kind == "span" else None)
    assert ("command", "touch /x", False) in steps(engine, main["id"])


@pytest.mark.parametrize("order", ["as exported", "reversed", "shuffled"])
@pytest.mark.parametrize("sender", [*FRAMEWORKS, "claude"])
def test_the_order_a_restart_and_a_retry_change_nothing(engine, other_engine, sender, order):
    records = captured(sender)
    export(other_engine, records)
    if order != "as exported":
        records = records[::-1] if order == "reversed" else random.Random(sender).sample(records, len(records))
    half = len(records) // 2
    export(engine, *singly(records[:half]))
    export(engine.restart("killed"), *singly(records[half:]))
    got, wanted = picture(engine), picture(other_engine)
    if sender == "claude":  # a call's span and its log record time it a little differently
        got, wanted = ({id: (row, sorted(all, key=str)) for id, (row, all) in one.items()} for one in (got, wanted))
    assert got == wanted
    size = logged_bytes(engine)
    export(engine, records)
    assert logged_bytes(engine) == size
    assert tokens(engine.restart("without cache")) == served(sender)


@pytest.mark.parametrize("first", ["telemetry", "transcript"])
@pytest.mark.parametrize("sender", CLIS)
def test_a_followed_session_is_as_its_transcript_alone_makes_it(engine, other_engine, user_home, sender, first):
    shutil.copytree(CAPTURES / sender / "home", user_home, dirs_exist_ok=True)
    for path in user_home.rglob("*.jsonl"):  # as if a person had opened it
        path.write_text(path.read_text().replace('"entrypoint":"sdk-cli"', '"entrypoint":"cli"'))
    [spec] = (spec for spec in AGENTS if spec.name == sender)
    if first == "telemetry":
        export(engine, captured(sender))
    for board in (engine, other_engine):
        with closing(Follower(spec, board, user_home)) as follower:
            follower.catch_up()
    assert tokens(other_engine) == served(sender)
    if first == "telemetry":
        assert picture(engine) == picture(other_engine)
    export(engine, captured(sender))
    assert picture(engine.restart("without cache")) == picture(other_engine)
    assert any(row["label"].startswith("You") for row in engine.rows().values()) == (sender == "claude")


def test_with_hooks_and_no_transcript_telemetry_adds_only_tokens(engine):
    records = captured("claude")
    [session] = (
        pair["value"]["stringValue"] for pair in records[0]["span"]["attributes"] if pair["key"] == "session.id"
    )
    export(engine, records[:8])
    hooked = {"session": session, "id": "p", "kind": "prompt", "summary": "Fix it", "facts": {"rank": 0}}
    engine.ingest.merge([hooked | {"origin": "person", "source": "claude"}])
    export(engine, records[8:])
    assert engine.row(session)["label"].startswith("You")
    assert steps(engine, session) == [("prompt", "Fix it", None)]
    assert tokens(engine) == served("claude")


def test_the_thread_that_asks_for_codexs_title_is_a_subagent(engine):
    prompts = {"main": "Fix it", "side": "Generate a concise, single-line title for: Fix it"}
    export(
        engine,
        [log(1, 0, "codex.user_prompt", {"conversation.id": id, "prompt": text}) for id, text in prompts.items()],
    )
    assert [engine.row("side")[name] for name in ("label", "parent", "count")] == ["Title", "main", 1]


def test_leaving_claude_code_does_not_make_a_turn_done(engine):
    records = [("user_prompt", {"prompt": "Fix it"}), ("assistant_response", {"response": "Looking."})]
    records.append(("user_prompt", {"prompt": "/exit"}))
    for at, (name, values) in enumerate(records, 1):
        export(engine, [log(at, at, f"claude_code.{name}", values | {"session.id": "s"})])
    assert (engine.row()["status"], engine.row()["outcome"]) == ("idle", None)
