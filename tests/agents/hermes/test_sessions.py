"""The rows and events that the board shows for Hermes sessions."""

import json
import shutil
import time
from contextlib import closing

import pytest

from tests.agents.hermes.stores import SAMPLE, HermesHome, assistant, call, result, said, user

CLI, SUBAGENT, WEB = "20260921_141320_a1b2c3", "20260921_141332_d4e5f6", "7c1e9a40b2d3"


def pick(record, *names):
    return tuple(record.get(name) for name in names)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_home_that_hermes_wrote(user_home, following):
    home = shutil.copytree(SAMPLE, user_home / ".hermes")
    before = files_in(home)
    board = following.catch_up()
    assert files_in(home) == before
    assert {
        session: pick(row, "label", "chip", "title", "parent", "cost") for session, row in board.rows().items()
    } == {
        CLI: ("You · 20260921", "sonnet-4.6", "Tidy the planting list", None, 0.02415),
        SUBAGENT: ("Agent", "haiku-4.5", "Count the herbs in plants.txt", CLI, 0.0012),
        WEB: ("You · 7c1e9a40", "gpt-5.4-mini", "Watering days", None, 0.0020025),
    }
    row = board.row(CLI)
    assert pick(row, "source", "cwd", "status") == ("hermes", "/home/demo/garden", "ended")
    assert row["usage"] == {"input": 5200, "output": 310, "cacheRead": 3000, "cacheWrite": 800}
    events = [event for event in board.events(CLI) if event["kind"] != "usage"]
    kinds = "prompt thinking read message command subagent message idle end"
    assert [event["kind"] for event in events] == kinds.split()
    assert pick(events[2], "file", "detail", "ok", "duration") == ("plants.txt", "1|tomato\n2|basil\n3|mint", True, 0.4)
    assert (events[5]["facts"]["child"], events[5]["detail"]) == (SUBAGENT, "There are two herbs.")
    assert said(board.events(WEB)) == [
        "Which days do I water?",
        "Mondays and Thursdays.",
        "Should Saturday be added in July?",
        "Yes, a third day helps in hot weeks.",
    ]


def test_event_ids_are_those_that_existing_logs_hold(user_home, following):
    shutil.copytree(SAMPLE, user_home / ".hermes")
    ids = (
        "prompt-2d6da5b9e365-1 thinking-a89268eb5e7f-1 call-f4b1a759dfd5-1 reply-73c28ef33699-1 call-d8551e1a3d36-1 "
        "call-e58f9d65261f-1 reply-9f8215817db7-1 idle-9f8215817db7-1 end-1 usage-c78ca3aae5d9"
    )
    assert {event["id"] for event in following.catch_up().events(CLI)} == {f"hermes-{each}" for each in ids.split()}


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        ({}, {"source": "telegram", "parent_session_id": None}, ("You · s", None, "hi")),
        ({}, {"source": "cron", "parent_session_id": None}, ("Agent", None, "hi")),
        ({}, {"source": "api_server", "parent_session_id": None}, ("Agent", None, "hi")),
        ({}, {"source": "acp", "parent_session_id": None}, ("Session · s", None, "hi")),
        ({}, {"model_config": '{"_delegate_from": "p"}'}, ("Agent", "p", "hi")),
        ({}, {"model_config": '{"_branched_from": "p"}'}, ("You · s", None, "Branched from session p")),
        ({"end_reason": "branched"}, {}, ("You · s", None, "Branched from session p")),
        ({"end_reason": "compression"}, {}, ("You · s", None, "Continues session p")),
        ({"end_reason": "cli_close", "ended_at": 0.5}, {}, ("You · s", None, "Continues session p")),
        ({}, {}, ("Session · s", None, "Started from session p")),
    ],
)
def test_who_opened_it_and_what_a_parent_means(hermes, following, parent, child, expected):
    hermes.start("p", **parent)
    hermes.start("s", user("hi", 2), **{"parent_session_id": "p"} | child)
    board = following.catch_up()
    assert (*pick(board.row(), "label", "parent"), board.summaries()[0]) == expected


def test_profiles_and_their_default_models(hermes, following, monkeypatch, tmp_path):
    with closing(HermesHome(hermes.folder / "profiles/work")) as work:
        monkeypatch.setenv("HERMES_HOME", str(work.folder))
        monkeypatch.setenv("HERMES_WEBUI_STATE_DIR", str(tmp_path / "web"))
        hermes.web_folder = tmp_path / "web/sessions"
        hermes.web_folder.mkdir(parents=True)
        (work.folder / "config.yaml").write_text("model:\n  default: 'acme/worker'\n")
        (hermes.folder / "config.yaml").write_text("model: [broken")
        hermes.start("s", user("hi", 2), assistant("from the wrong database", 9))
        work.start("s", user("hi", 2), assistant("from work", 3))
        hermes.save("s", user("hi", 2), profile="work")
        work.start("own", user("hi", 2), model="acme/own")
        hermes.start("none", user("hi", 2))
        hermes.start("cloned", user("hi", 2))
        work.start("cloned", user("hi", 2), assistant("went on here", 3))
        board = following.restart().catch_up()
    chips = {session: row["chip"] for session, row in board.rows().items()}
    assert chips == {"s": "worker", "own": "own", "none": None, "cloned": "worker"}
    assert (said(board.events()), said(board.events("cloned"))) == (["hi", "from work"], ["hi", "went on here"])


def test_a_session_that_is_only_json_and_what_is_never_stored(hermes, following):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 100}}
    key = "sk-ant-" + "api03-" + "a1B2" * 12
    messages = [{"role": "system", "content": "hush-1"}, user([{"type": "text", "text": f"use {key}"}, picture], 2)]
    hermes.save("s", *messages, share_token="hush-2", title="Untitled", model="m", output_tokens=9, estimated_cost=0.5)
    hermes.start("d", {"role": "system", "content": "hush-3", "timestamp": 1}, user("hi", 2), system_prompt="hush-4")
    for name in ("_index.json", "s.json.bak", "s.tmp.1.json", ".s.json"):
        (hermes.web_folder / name).write_text(json.dumps({"messages": [user("stray", 1)]}))
    board = following.catch_up()
    assert set(board.rows()) == {"s", "d"}
    assert pick(board.row(), "label", "chip", "cost") == ("You · s", "m", 0.5)
    assert board.row()["title"].endswith("[image/png, 300 bytes, not stored]")
    stored = b"".join(files_in(following.restart().engine.home.root).values())
    assert not [word for word in (b"hush", key.encode(), b"QUJD") if word in stored]


def test_a_rewrite_with_later_times_writes_nothing(hermes, following):
    def rows(*times):
        asked, called, answered, done = times
        return user("go", asked), call("c", "todo", called), result("c", answered), assistant("done", done)

    hermes.start("s", *rows(10, 11, 15, 16), output_tokens=5)
    board = following.catch_up()
    log = board.log().read_bytes()
    for now in (50, 60):
        hermes.replace("s", *rows(now, now, now, now))
        assert following.catch_up().log().read_bytes() == log
        following.restart()
    hermes.append("s", user("more", 60))
    assert [event["ts"] for event in following.catch_up().events() if event["kind"] != "usage"] == [10, 11, 16, 60]


def test_what_is_compacted_or_undone_leaves_the_timeline_and_stays_in_the_log(hermes, following):
    hermes.start("s", user("first", 1), assistant("one", 2), user("second", 3), assistant("two", 4), title="T")
    following.catch_up()
    hermes.compact("s", user("[CONTEXT COMPACTION — REFERENCE ONLY] So far", 9), user("second", 9), assistant("two", 9))
    assert following.catch_up().summaries() == ["Compacted the conversation", "second", "two"]
    hermes.rewind("s", 2)
    board = following.catch_up()
    assert pick(board.row(), "count", "last", "title", "label") == (1, 9, "T", "You · s")
    assert all(word in board.log().read_text() for word in ('"first"', '"one"', '"two"'))


def test_hermes_speaking_as_the_user_is_no_prompt(hermes, following):
    hermes.start("s", user("go", 1), user("[ASYNC DELEGATION COMPLETE — d1] One file.", 2), cwd="/p/shop")
    hermes.start("child", user("look", 1), source="subagent", parent_session_id="s")
    board = following.catch_up()
    assert [event["kind"] for event in board.events()] == ["prompt", "other"]
    assert board.row("child")["project"] == "shop"


def test_status_through_a_turn(hermes, following):
    following.engine.now = now = time.time()

    def status():
        return pick(following.catch_up().row(), "status", "running", "waitingFor")

    hermes.save("s", active_stream_id="x", pending_user_message="Fix it", pending_started_at=now - 9)
    assert status() == ("working", "Fix it", None)
    hermes.start("s", user("Fix it", now - 8), call("a", "terminal", now - 7, command="pytest -q"))
    assert status() == ("working", "pytest -q", None)
    hermes.append("s", result("a", now - 6, output="1 failed", exit_code=1))
    hermes.append("s", call("b", "clarify", now - 5, question="Skip it?", choices=["yes", "no"]))
    assert status() == ("waiting", None, 'asks "Skip it?"')
    hermes.append("s", result("b", now - 4, user_response="no"), assistant("Fixed.", now - 3, finish_reason="stop"))
    assert status() == ("idle", None, None)
    assert pick(following.engine.events()[1], "kind", "ok", "detail") == ("test", False, "1 failed")
    hermes.sql("UPDATE sessions SET ended_at = ?, end_reason = 'cli_close'", now - 2)
    assert status() == ("ended", None, None)
    hermes.sql("UPDATE sessions SET ended_at = NULL, end_reason = NULL")
    assert status() == ("idle", None, None)


def test_edits_plans_and_refusals(hermes, following):
    todos = [{"id": "1", "content": "Test", "status": "in_progress"}]
    hermes.start(
        "s",
        call("w", "write_file", 1, path="/p/a.py", content="x = 1\n"),
        result("w", 1, bytes_written=6),
        call("p", "patch", 2, mode="patch", patch="*** Begin Patch\n*** Update File: b.py\n-a\n+b\n*** End Patch"),
        result("p", 2, success=True, diff="@@ -1 +1 @@\n-a\n+b"),
        call("t", "todo", 3, todos=todos),
        result("t", 3, todos=todos),
        call("r", "terminal", 4, command="make deploy"),
        result("r", 4, output="", exit_code=-1, error="Command denied", status="blocked"),
        call("u", "web_search", 5, query="mulch"),
        user("never mind", 6),
        cwd="/p",
    )
    write, patch, plan, refused, search, _ = following.catch_up().events()
    assert pick(write, "kind", "summary", "diff") == ("edit", "Write a.py", "@@ -0,0 +1,1 @@\n+x = 1")
    assert pick(patch, "file", "diff") == ("b.py", "@@ -1 +1 @@\n-a\n+b")
    assert (plan["summary"], plan["facts"]["plan"]) == ("Plan: Test", [{"text": "Test", "state": "active"}])
    assert (refused["ok"], refused["detail"], refused["facts"]["outcome"]) == (False, "Command denied", "denied")
    assert (search["kind"], search["facts"]["outcome"]) == ("web", "unfinished")


def test_tokens_by_model_with_side_tasks_and_what_only_the_totals_hold(hermes, following):
    for model, task, tokens, cost in [("old", "", 10, 0.1), ("new", "", 20, 0.2), ("small", "vision", 4, 0)]:
        row = {"model": model, "task": task, "output_tokens": tokens, "estimated_cost_usd": cost}
        hermes.insert("session_model_usage", session_id="s", **row)
    hermes.start("s", user("hi", 2), model="new", output_tokens=35, estimated_cost_usd=0.35)
    by_model = following.catch_up().registry.ledger.by_model("s")
    spent = {model: (tally.output, tally.cost) for model, tally in by_model.items()}
    assert spent == {"old": (10, 0.1), "new": (25, 0.25), "small": (4, None)}


def test_values_of_the_wrong_type_cost_nothing_else(hermes, following):
    odd = [7, {"role": ["x"]}, assistant({"a": 1}, "soon", tool_calls=[3, {"function": {"arguments": "{"}}])]
    hermes.save("s", user("first", None), *odd, assistant("\ud800last", 1e14), title=[], model={}, input_tokens="x")
    hermes.start("s", assistant(b"\xffbytes", 5), model_config="{", started_at="never")
    board = following.catch_up()
    assert following.failure_reasons() == ["in 's', a token count is no number, and was left out of the usage"]
    assert said(board.events()) == ["first", "[attachment]", "\ufffdlast"]


def test_a_kanban_worker_is_an_agent_though_its_source_is_the_cli(hermes, following):
    hermes.start("worker", user("work kanban task t_1a2b", 2))
    hermes.start("s", user("work kanban task t_1a2b with me", 2), user("work kanban task t_1a2b", 3))
    assert {session: row["label"] for session, row in following.catch_up().rows().items()} == {
        "worker": "Agent",
        "s": "You · s",
    }


def test_a_prompt_in_flight_does_not_make_a_session_of_unknown_origin_yours(hermes, following):
    now = following.engine.now = time.time()
    hermes.save("s", source_tag="acp", active_stream_id="a", pending_user_message="go", pending_started_at=now)
    assert pick(following.catch_up().row(), "running", "label") == ("go", "Session · s")


def test_a_turn_that_hermes_closes_itself_ends_and_its_words_are_not_prompts(hermes, following):
    def worked(ts):
        return call(f"c{ts}", "todo", ts) | {"finish_reason": "tool_calls"}, result(f"c{ts}", ts + 1)

    hermes.start("s", user("go", 1), *worked(2), assistant("Operation interrupted.", 4))
    hermes.append("s", user("[Continuing toward your standing goal]\nGoal: go", 5), *worked(6))
    hermes.append("s", user("You've reached the maximum number of tool-calling iterations allowed. Please", 8))
    hermes.append("s", assistant("So far, this.", 9))
    kinds = [event["kind"] for event in following.catch_up().events()]
    assert kinds == "prompt plan idle other plan other message idle".split()
