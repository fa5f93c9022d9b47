"""A script posts an agent's calls under the agent's own session id, with no event ids."""

import json

import pytest

from board.agents.catalog import AGENTS
from board.engine.change import MERGED
from board.model.cleaning import clean
from board.model.same_call import describes_same
from board.receivers.tail.reader import read_from_start
from tests.agents.feeding import CLAUDE, line, read_transcript, tool_result, tool_use
from tests.inprocess import RESTARTS
from tests.support import FIXTURES

LONG = "echo " + "wombat " * 60
CALLS = [
    ("Bash", {"command": "pytest -q"}, {"kind": "test", "cmd": "pytest -q", "summary": "pytest — 3 passed"}),
    ("Edit", {"file_path": "/srv/shop/cart.py"}, {"kind": "edit", "file": "cart.py", "summary": "edited cart.py"}),
    ("Bash", {"command": "pytest -q"}, {"kind": "test", "cmd": "pytest -q", "summary": "pytest — 4 passed"}),
    ("Bash", {"command": LONG}, {"kind": "command", "cmd": LONG[:240], "summary": "ran: echo"}),
    ("Grep", {"pattern": "total"}, {"kind": "search", "summary": "searched total"}),
    ("WebFetch", {"url": "https://a.test/"}, {"kind": "web", "summary": "webfetch: https://a.test/"}),
    ("Task", {"description": "Find callers"}, {"kind": "subagent", "summary": "subagent: Find callers"}),
    ("mcp__db__query", {"query": "select 1"}, {"kind": "other", "summary": "mcp__db__query"}),
    (
        "TodoWrite",
        {"todos": [{"content": "Fix it", "status": "completed"}]},
        {"kind": "plan", "summary": "plan: 1/1 done", "detail": "[x] Fix it"},
    ),
]
ONLY_POSTED = [
    {"kind": "test", "cmd": "pytest -q", "summary": "a third run"},
    {"kind": "test", "cmd": "pytest", "summary": "another command"},
    {"kind": "edit", "file": "docs/cart.py", "summary": "another file"},
    {"kind": "read", "file": "cart.py", "summary": "another tool"},
    {"kind": "search", "summary": "searched tot"},
]


def write_calls(path, calls, start, **fields):
    lines = [line("user", "Fix the cart", start, cwd="/srv/shop", entrypoint="cli", **fields)]
    for n, (name, arguments, _) in enumerate(calls):
        lines.append(line("assistant", tool_use(f"c{start}-{n}", name, **arguments), start + 2 * n + 1, **fields))
        lines.append(line("user", tool_result(f"c{start}-{n}"), start + 2 * n + 2, **fields))
    path.write_text("".join(json.dumps(entry) + "\n" for entry in lines))
    return path


def posted_summaries(engine):
    return [event["summary"] for event in engine.events() if "id" not in event]


def import_in_worker(engine, path):
    _, [built] = read_from_start(str(path), CLAUDE.files.parser, engine.ingest.build_settings(), False, True, False)
    assert engine.run(engine.ingest.adopt(built))


@pytest.mark.parametrize("restart", RESTARTS)
@pytest.mark.parametrize("order", ["transcript first", "posts first", "posts first, then a worker"])
def test_each_call_shows_once_and_nothing_else_is_hidden(engine, tmp_path, order, restart):
    path = write_calls(tmp_path / "s.jsonl", CALLS, engine.now - 30)
    posts = [posted for _, _, posted in CALLS] + ONLY_POSTED
    if order == "transcript first":
        read_transcript(engine, path)
    for n, posted in enumerate(posts):
        engine.now += 1
        assert engine.post(agent="45-cart-1", **posted).accepted == 1
        if n == 2:
            engine.restart(restart)
    (import_in_worker if order.endswith("worker") else read_transcript)(engine, path)
    for _ in range(2):
        assert posted_summaries(engine) == [posted["summary"] for posted in ONLY_POSTED]
        assert engine.row()["count"] == 1 + len(posts)
        assert engine.row()["agentId"] == "45-cart-1"
        read_transcript(engine.restart(restart), path)
    logged = [json.loads(text) for text in engine.log().read_text().splitlines()]
    assert [entry["summary"] for entry in logged if "id" not in entry] == [posted["summary"] for posted in posts]


@pytest.mark.parametrize("is_posted_first", [True, False])
def test_a_subagents_call_is_posted_to_the_main_session(engine, tmp_path, is_posted_first):
    read_transcript(engine, write_calls(tmp_path / "s.jsonl", [], engine.now - 30))
    path = write_calls(tmp_path / "agent-a.jsonl", CALLS[:1], engine.now - 20, agentId="a")
    steps = [lambda: engine.post(**CALLS[0][2]), lambda: read_transcript(engine, path)]
    for step in steps if is_posted_first else reversed(steps):
        step()
    assert engine.summaries() == ["Fix the cart"]
    assert engine.summaries("agent-a") == ["Fix the cart", "pytest -q"]


def test_what_may_be_another_run_stays(engine, tmp_path):
    read_transcript(engine, write_calls(tmp_path / "s.jsonl", CALLS[:1], engine.now - 1800))
    engine.post(kind="test", cmd="pytest -q", summary="half an hour later")
    engine.post(kind="test", cmd="pytest -q", summary="with tokens", ts=engine.now - 1790, usage={"input": 5})
    engine.post(kind="command", tool="Bash", cmd="make", summary="the sender's own", id="m1")
    engine.post(kind="command", cmd="make", summary="the sender's second")
    assert posted_summaries(engine) == ["with tokens", "half an hour later", "the sender's second"]


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_other_followed_agents(engine, name):
    spec = next(spec for spec in AGENTS if spec.name == name)
    calls = []
    for path in sorted((FIXTURES / name).glob("*/home/**/*.jsonl")):
        read_transcript(engine, path, spec)
        roots = [row["id"] for row in engine.rows().values() if row["parent"] is None]
        if calls := [event for root in roots for event in engine.events(root) if "cmd" in event]:
            break
    call, session = calls[0], calls[0]["session"]
    before = engine.summaries(session)
    engine.post(session, kind="command", cmd=call["cmd"], summary="ran it", ts=call["ts"] + 1)
    assert engine.summaries(session) == before


def test_a_line_that_names_a_seq_removes_nothing_at_another_time(engine):
    engine.post(summary="kept")
    removal = {"session": "s", "id": "line:1", "ts": 5, "kind": "other", "removed": True, "facts": {"sourceId": "x"}}
    engine.ingest.merge([clean(removal, engine.registry.masker)], MERGED)
    assert engine.summaries() == ["kept"]


@pytest.mark.parametrize(
    ("posted", "own", "is_same"),
    [
        ("cart.py", "/srv/shop/.worktrees/45/cart.py", True),
        ("/srv/shop/cart.py", "cart.py", True),
        ("cart.py", "/srv/shop/old/cart.py", False),
    ],
)
def test_paths(posted, own, is_same):
    edit = {"kind": "edit", "summary": "edited"}
    assert describes_same(edit | {"file": posted}, edit | {"file": own, "tool": "Edit"}, "/srv/shop") is is_same
