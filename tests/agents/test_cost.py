"""What agents' own files cost: tiers, advisors, search fees, reused ids, subagents, and models newer than the list."""

import itertools
import json

import pytest

from board.agents.catalog import AGENTS
from tests.agents.feeding import RECORDINGS, line, read_transcript, tool_result, tool_use
from tests.inprocess import RESTARTS

T0 = 1_798_000_000
CODEX = next(spec for spec in AGENTS if spec.name == "codex")
NEW_MODEL = "claude-opus-99-1"
PROVIDER_ID = "msg_01JPzDKqSiJA28hTqUthsDFy"


def prompt(t, **fields):
    return line("user", f"Task {t}", T0 + t, **fields)


def reply(t, tokens=1000, *, id=None, model="claude-sonnet-4-6", stop="end_turn", content=None, usage=(), **fields):
    used = {"input_tokens": tokens, "output_tokens": 0, **dict(usage)}
    message = {"id": id or f"m{t}", "model": model, "stop_reason": stop, "usage": used}
    return line("assistant", content or f"Reply {t}", T0 + t, message=message, **fields)


def call(t, tokens, **fields):
    return [reply(t, tokens, content=tool_use(f"c{t}"), **fields), line("user", tool_result(f"c{t}"), T0 + t + 0.5)]


def cost_state(dollars, tokens, model=NEW_MODEL, **fields):
    return {"type": "cost-state", "modelUsage": {model: {"inputTokens": tokens, "costUSD": dollars}}, **fields}


@pytest.fixture
def read(engine, tmp_path):
    def read(session, *lines, name=None, spec=None):
        path = tmp_path / f"{name or session}.jsonl"
        with path.open("a") as file:
            file.writelines(json.dumps(one if spec else one | {"sessionId": session}) + "\n" for one in lines)
        assert not read_transcript(engine, path, *filter(None, [spec]))

    return read


def total(engine, name="input"):
    return engine.usage("model")["total"][name]


def spent(engine, session="s"):
    row = engine.row(session)
    return row["cost"] and round(row["cost"], 6), row["approximate"], row["unpriced"]


def test_an_advisor_and_searches_count_once_at_their_own_prices(engine, read):
    own = {"type": "message", "input_tokens": 500}
    advisor = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 100_000, "output_tokens": 4000}
    usage = {"iterations": [own, advisor, own, advisor], "server_tool_use": {"web_search_requests": 5}}
    lines = [prompt(0), reply(1, id="m", stop=None), reply(2, id="m", usage=usage), reply(3, id="m", usage=usage)]
    read("s", *lines)
    read("fork", prompt(9), *lines)
    by_model = {row["key"]: (row["requests"], row["cost"]) for row in engine.usage("model")["rows"]}
    assert by_model == {"claude-opus-4-7": (2, 1.2), "claude-sonnet-4-6": (1, 0.053)}
    assert engine.row("fork")["cost"] is None


def test_fast_mode_is_priced_for_each_request(engine, read):
    speeds = enumerate(["fast", "standard"])
    read("s", *(reply(t, 100_000, model="claude-opus-4-8", usage={"speed": speed}) for t, speed in speeds))
    assert spent(engine) == (1.5, 0, 0)


@pytest.mark.parametrize("ids", [{"id": "relay"}, {"id": "relay", "requestId": "r"}, {"id": PROVIDER_ID}])
def test_requests_that_share_an_id_all_count_and_their_copies_do_not(engine, read, ids):
    streamed = [reply(8, 0, stop=None, usage={"output_tokens": 1}, **ids), reply(9, 50_000, **ids)]
    parallel_calls = [*call(11, 600_000, stop="tool_use", **ids), *call(12, 600_000, stop="tool_use", **ids)]
    lines = [prompt(0), *call(1, 1, stop=None, **ids), reply(3, 20, **ids), prompt(4), reply(5, 20, **ids)]
    lines += [prompt(7), *streamed, prompt(10), *parallel_calls]
    read("s", *lines)
    read("other", prompt(20), reply(21, 300, **ids))
    read("fork", prompt(30), *lines, prompt(31), reply(32, 4000, **ids))
    assert [engine.row(one)["usage"]["input"] for one in ("s", "other", "fork")] == [650_041, 300, 4000]


@pytest.mark.parametrize("ids", [{"id": "m"}, {"id": PROVIDER_ID, "requestId": "req_1"}])
@pytest.mark.parametrize("files", [["main"], ["main", "own"], ["own", "main"], ["main", "fork", "own"], ["fork"]])
def test_a_subagents_request_in_progress_lines_counts_once(engine, read, files, ids):
    first, second = (reply(t, 700, model="claude-haiku-4-5", stop=None, **ids) for t in (2, 3))
    data = {"type": "agent_progress", "agentId": "a1", "message": second}
    main = [prompt(0), *({"type": "progress", "timestamp": second["timestamp"], "data": data} for _ in range(2))]
    for file in files:
        if file == "own":
            read("s", *(one | {"agentId": "a1"} for one in (prompt(1), first, second)), name="agent-a1")
        else:
            read(*(["s"] if file == "main" else ["fork", prompt(9)]), *main)
    assert (total(engine), total(engine, "cost")) == (700, 0.0007)
    if "main" in files:
        row = engine.row("s")
        assert (row["usage"]["input"], row["withSubagents"]["usage"]["input"]) == (0, 700)


def test_a_subagent_that_only_progress_lines_name_has_its_title_and_its_end(engine, read):
    task = {"subagent_type": "Explore", "description": "Find the cart", "prompt": "Look for it"}
    call, result, inner = reply(1, 10, stop="tool_use"), prompt(5), reply(2, 700)
    call["message"]["content"] = [{"type": "tool_use", "id": "c1", "name": "Task", "input": task}]
    result["message"]["content"] = [{"type": "tool_result", "tool_use_id": "c1", "content": "In cart.py"}]
    data = {"type": "agent_progress", "agentId": "a1", "message": inner}
    progress = {"type": "progress", "timestamp": inner["timestamp"], "parentToolUseID": "c1", "data": data}
    read("s", prompt(0), call, progress, result)
    row = engine.row("agent-a1")
    assert (row["label"], row["title"], row["status"], row["outcome"]) == ("Explore", "Find the cart", "ended", "done")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_agents_own_total_is_shared_among_resumes_subagents_and_forks(engine, read, order):
    def used(t, tokens, **fields):
        return reply(t, tokens, model=NEW_MODEL, **fields)

    main = [prompt(0), used(3, 1000), cost_state(0.3, 3000), prompt(4), used(5, 4000), cost_state(0.7, 7000)]
    files = [
        ("s", "s", main),
        ("s", "agent-a1", [prompt(1, agentId="a1"), used(2, 2000, agentId="a1")]),
        ("fork", "fork", [prompt(9), *main, used(10, 500), cost_state(0.75, 7500, f"{NEW_MODEL}[1m]")]),
    ]
    for session, name, lines in (files[place] for place in order):
        read(session, *lines, name=name)
    for how in RESTARTS[:: 1 if order == (0, 1, 2) else 3]:
        engine.restart(how)
        assert [spent(engine, one) for one in ("s", "agent-a1", "fork")] == [(0.5, 0, 0), (0.2, 0, 0), (0.05, 0, 0)]


def test_a_request_is_approximate_until_the_agents_total_covers_it(engine, read):
    read("s", prompt(0), reply(1, model=NEW_MODEL))
    assert spent(engine)[1:] == (1000, 0)
    read("s", cost_state(0.1, 1000))
    assert spent(engine) == (0.1, 0, 0)
    read("s", prompt(2), reply(3, 50, model=NEW_MODEL))
    assert spent(engine)[1:] == (50, 0)
    read("s", cost_state(0.21, 1050))
    assert spent(engine) == (0.21, 0, 0)


@pytest.mark.parametrize(
    ("model", "dollars", "is_guessed", "expected"),
    [
        ("claude-sonnet-4-6", 9, False, (0.003, 0, 0)),
        ("team-coder", 9, False, (9, 0, 0)),
        ("team-coder", 9, True, (None, 0, 1000)),
        ("team-coder", 0, True, (None, 0, 1000)),
    ],
)
def test_when_the_agents_total_is_used(engine, read, model, dollars, is_guessed, expected):
    read("s", prompt(0), reply(1, model=model), cost_state(dollars, 1000, model, hasUnknownModelCost=is_guessed))
    assert spent(engine) == expected


def test_a_recorded_run_costs_what_claude_code_said(engine):
    files = sorted((RECORDINGS / "headless-basic").rglob("projects/**/*.jsonl"))
    for path in files:
        read_transcript(engine, path)
    lines = [json.loads(text) for path in files for text in path.read_text().splitlines()]
    (said,) = [one["totalCostUSD"] for one in lines if one["type"] == "cost-state"]
    assert (total(engine, "cost"), total(engine, "approximate")) == (pytest.approx(said), 0)


def rollout(session, t, *parts, **meta):
    parts = [("session_meta", {"id": session, **meta}), *parts]
    return [
        {"timestamp": T0 + t + place / 100, "type": kind, "payload": part} for place, (kind, part) in enumerate(parts)
    ]


def record(response_id, so_far):
    usage = {"usage": {"input_tokens": 100_000}, "thread_token_usage": {"input_tokens": so_far}}
    return "token_usage_record", {"response_id": response_id, "model": "gpt-5.4", **usage}


def test_codex_is_priced_at_the_tier_of_the_moment(engine, read):
    parts = []
    for number, tier in enumerate(["priority", None, "flex", "default"], 1):
        settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}}
        parts += [("event_msg", settings), record(f"r{number}", number * 100_000)]
    read("s", *rollout("s", 0, *parts), spec=CODEX)
    assert spent(engine) == (0.5 + 0.25 + 0.125 + 0.25, 0, 0)


def test_codex_pays_for_its_web_searches_once(engine, read):
    actions = ["search", "open_page", "search"]
    calls = [("response_item", {"type": "web_search_call", "action": {"type": action}}) for action in actions]
    read("s", *rollout("s", 0, *calls, record("r1", 100_000), record("r2", 200_000)), spec=CODEX)
    assert spent(engine) == (0.52, 0, 0)


def test_codex_requests_that_share_an_id_all_count_and_their_copies_do_not(engine, read):
    records = [record("relay", so_far) for so_far in (100_000, 200_000, 200_000)]
    read("s", *rollout("s", 0, *records), spec=CODEX)
    read("other", *rollout("other", 10, records[0]), spec=CODEX)
    read("fork", *rollout("fork", 20, ("session_meta", {"id": "s"}), *records, forked_from_id="s"), spec=CODEX)
    assert [engine.row(one)["usage"]["input"] for one in ("s", "other", "fork")] == [200_000, 100_000, 0]
