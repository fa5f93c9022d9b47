"""Each generation of the conventions, and each shape of trace, in every order of arrival."""

import itertools
import json

import pytest

from board.receivers.otlp.placement import Trace
from tests.inprocess import Engine
from tests.receivers.otlp.exporting import BEGAN, TRACE, attributes, export, log, picture, singly, span, steps, tokens

OPERATION = "gen_ai.operation.name"
FAILED = {"code": 2, "message": "it broke"}
LOCAL_PARENT, REMOTE_PARENT = 0x100, 0x300
CHAT = {
    OPERATION: "chat",
    "gen_ai.request.model": "m",
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 7,
}
ONE_REQUEST = {"m": {"input": 100, "output": 7, "cacheRead": 0, "cacheWrite": 0}}
EXCHANGE = [("prompt", "Hi", None), ("message", "Hello", None), ("idle", "Finished its turn", None)]


def agent(name, **more):
    return {OPERATION: "invoke_agent", "gen_ai.agent.name": name} | more


def says(role, text):
    return [{"role": role, "parts": [{"type": "text", "content": text}]}]


def event(name, values):
    return {"name": name, "attributes": attributes(values)}


TALK = CHAT | {"gen_ai.input.messages": says("user", "Hi"), "gen_ai.output.messages": says("assistant", "Hello")}
OLD = {"gen_ai.system": "x", "gen_ai.request.model": "m"}
OLD |= {"gen_ai.usage.prompt_tokens": "100", "gen_ai.usage.completion_tokens": 7}
NUMBERED = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "Hello"}
CONTENT_EVENTS = [
    event("gen_ai.content.prompt", {"gen_ai.prompt": [{"role": "user", "content": "Hi"}]}),
    event("gen_ai.content.completion", {"gen_ai.completion": "Hello"}),
]
MESSAGE_EVENTS = [
    event("gen_ai.user.message", {"content": [{"text": "Hi"}]}),
    event("gen_ai.choice", {"message": [{"text": "Hello"}]}),
]
OPENINFERENCE = {"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 100}
OPENINFERENCE |= {"llm.token_count.completion": 7, "input.value": "Hi", "output.value": "Hello"}
DETAILS = "gen_ai.client.inference.operation.details"

ONE_EXCHANGE = {
    "messages as attributes": [span(1, 0, (0, 2), TALK)],
    "numbered attributes": [span(1, 0, (0, 2), OLD | NUMBERED)],
    "content events": [span(1, 0, (0, 2), OLD, events=CONTENT_EVENTS)],
    "message events": [span(1, 0, (0, 2), OLD, events=MESSAGE_EVENTS)],
    "message logs": [
        span(1, 0, (0, 2), OLD),
        log(1, 0, "gen_ai.user.message", body={"content": "Hi"}),
        log(1, 2, "gen_ai.choice", body={"message": {"content": "Hello"}}),
    ],
    "a log that repeats its span": [span(1, 0, (0, 2), CHAT), log(1, 2, DETAILS, TALK)],
    "OpenInference": [span(1, 0, (0, 2), OPENINFERENCE)],
    "two layers of one request": [span(1, 0, (0, 3), OPENINFERENCE), span(2, 1, (1, 2), TALK)],
    "inside an application's spans": [span(1, 0, (0, 4), {}), span(2, 1, (0, 3), {}), span(3, 2, (1, 2), TALK)],
    "called from another service": [span(1, 9, (0, 4), {}, flags=REMOTE_PARENT), span(2, 1, (1, 2), TALK)],
    "an agent's total": [span(1, 0, (0, 4), TALK | agent("shop")), span(2, 1, (0, 3), {}), span(3, 2, (1, 2), TALK)],
    "an agent that shows no requests": [span(1, 0, (0, 4), TALK | agent("shop"))],
}


def in_every_order(tmp_path, records):
    """Yields a board for each order in which the records can arrive, one to a request."""
    for number, order in enumerate(itertools.permutations(records)):
        engine = Engine(tmp_path / str(number))
        export(engine, *singly(order))
        yield engine
        engine.close()


@pytest.mark.parametrize("shape", ONE_EXCHANGE)
def test_one_exchange_shows_and_counts_once(tmp_path, shape):
    for engine in in_every_order(tmp_path, ONE_EXCHANGE[shape]):
        assert [(row["id"], row["label"], row["outcome"]) for row in engine.rows().values()] == [
            (TRACE, "shop", "done")
        ]
        assert steps(engine, TRACE) == EXCHANGE
        assert tokens(engine) == ONE_REQUEST


def test_a_root_that_comes_last_names_the_session_and_shows_who_called_whom(tmp_path):
    root = span(1, 0, (0, 9), agent("Nell", **{"gen_ai.conversation.id": "order/7"}))
    for engine in in_every_order(tmp_path, [span(3, 2, (2, 3), TALK), span(2, 1, (1, 4), agent("Scout")), root]):
        main, subagent = sorted(engine.rows().values(), key=lambda row: row["label"])
        assert (main["label"], main["id"][:8], main["chip"], main["count"]) == ("Nell", "order-7-", None, 1)
        assert (subagent["label"], subagent["parent"], subagent["chip"]) == ("Scout", main["id"], "m")
        assert len(list(engine.home.sessions.iterdir())) == 4
        assert tokens(engine) == ONE_REQUEST


def test_an_agent_whose_parent_is_still_to_come_is_not_done(engine):
    export(engine, [span(3, 2, (2, 3), TALK), span(2, 1, (1, 4), agent("Scout"), flags=LOCAL_PARENT)])
    assert (engine.row(TRACE)["status"], engine.row(TRACE)["outcome"]) == ("working", None)
    export(engine, [span(1, 0, (0, 5), {})])
    assert (engine.row(TRACE)["label"], engine.row(TRACE)["outcome"]) == ("Scout", "done")


@pytest.mark.parametrize(
    ("root", "attempts", "outcome"),
    [(agent("Nell"), 2, "done"), ({}, 2, "done"), ({}, 1, "failed")],
    ids=["an agent tries again", "a program tries again", "a program catches the error"],
)
def test_a_failed_request(engine, root, attempts, outcome):
    failed = {OPERATION: "chat", "gen_ai.input.messages": says("user", "Hi")}
    requests = [span(2, 1, (1, 2), failed, status=FAILED), span(3, 1, (3, 4), TALK)][:attempts]
    export(engine, *singly([*requests, span(1, 0, (0, 5), root)]))
    assert engine.row(TRACE)["outcome"] == outcome
    assert [summary for _, summary, _ in steps(engine, TRACE)][:2] == ["Hi", "A model request failed: it broke"]
    assert [kind for kind, _, _ in steps(engine, TRACE)].count("prompt") == 1


@pytest.mark.parametrize(
    ("counts", "uncached"),
    [({}, 10), ({"gen_ai.usage.input_tokens": 10}, 10), ({"gen_ai.usage.total_tokens": 197}, 100)],
    ids=["inside the input", "more than the input", "apart by the total"],
)
def test_cached_tokens_do_not_overlap_the_input(engine, counts, uncached):
    cache = {"gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.cache_creation.input_tokens": 30}
    export(engine, [span(1, 0, (0, 1), CHAT | cache | counts)])
    assert tokens(engine) == {"m": {"input": uncached, "output": 7, "cacheRead": 60, "cacheWrite": 30}}


@pytest.mark.parametrize(("response_id", "requests"), [("chatcmpl-9fK2mQ7xLp4ZtR8vB1nW", 1), ("chatcmpl-1", 2)])
def test_two_spans_are_one_request_only_if_a_providers_id_says_so(engine, response_id, requests):
    export(engine, [span(number, 9, (0, 1), CHAT | {"gen_ai.response.id": response_id}) for number in (1, 2)])
    assert tokens(engine)["m"]["input"] == 100 * requests


@pytest.mark.parametrize(
    ("result", "edits_after", "verdict"),
    [
        ("3 passed in 0.1s", False, "passed"),
        ("3 passed in 0.1s", True, "stale"),
        ("", False, "unknown"),
        ({"exit_code": 1}, False, "failed"),
        ({"exit_code": 0, "stdout": "..."}, False, "passed"),
    ],
)
def test_the_verdict_of_an_agents_own_tools(engine, result, edits_after, verdict):
    def call(number, name, arguments):
        values = {OPERATION: "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.result": result}
        return span(number, 9, (number, number), values | {"gen_ai.tool.call.arguments": json.dumps(arguments)})

    export(engine, [call(1, "bash", {"command": "pytest"}), call(2, "write_file", {"path": "a.py"})][: 1 + edits_after])
    assert engine.row(TRACE)["tests"] == verdict


def test_other_spans_give_no_row_and_a_nameless_agent_is_never_you(engine):
    export(engine, [span(1, 0, (0, 1), {"session.id": "web"}, trace="cd" * 16, status=FAILED)])
    assert engine.rows() == {}
    export(engine, [span(1, 0, (0, 1), CHAT, service="unknown_service:python")])
    assert engine.row(TRACE)["label"] == "Agent"


def test_spans_that_name_each_other_as_parents_and_a_very_deep_trace(engine):
    export(engine, [span(1, 2, (0, 1), CHAT)], [span(2, 1, (0, 1), {})])
    deep = [
        span(number, number - 1, (0, 1), {} if number < 1200 else CHAT, trace="cd" * 16) for number in range(1, 1201)
    ]
    export(engine, deep[::-1])
    assert tokens(engine)["m"]["input"] == 200


def test_a_posted_label_stands(engine):
    engine.post("s", name="Nell", kind="prompt")
    export(engine, [span(1, 0, (0, 1), TALK | agent("Scout", **{"session.id": "s"}))])
    assert picture(engine)["s"][0]["label"] == "Nell"


def in_scope(scope, *records):
    return [record | {"scope": scope} for record in records]


def test_a_graph_that_pauses_for_a_person_is_not_done(tmp_path):
    chain = {"openinference.span.kind": "CHAIN", "input.value": "Hi"}
    paused = [event("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]
    step = span(2, 1, (1, 2), chain | {"metadata": json.dumps({"langgraph_node": "ask"})}, events=paused)
    records = in_scope("openinference.instrumentation.langchain", step, span(1, 0, (0, 3), chain, name="approver"))
    for engine in in_every_order(tmp_path, records):
        assert [engine.row(TRACE)[name] for name in ("label", "status", "outcome")] == ["approver", "idle", None]


def test_a_handoff_does_not_end_the_turn(engine):
    def by(kind, **more):
        return {"openinference.span.kind": kind} | more

    records = [
        span(3, 2, (1, 2), by("TOOL"), name="handoff to billing"),
        span(2, 1, (0, 2), by("AGENT", **{"agent.name": "triage"})),
        span(4, 1, (3, 4), by("AGENT", **{"agent.name": "billing"})),
        span(1, 0, (0, 5), by("AGENT"), name="Support"),
    ]
    export(engine, *singly(in_scope("openinference.instrumentation.openai_agents", *records)))
    assert [(row["label"], row["outcome"]) for row in engine.rows().values()] == [("billing", "done")]
    assert [kind for kind, _, _ in steps(engine, TRACE)] == ["tool", "idle"]


def test_langsmith_keeps_the_thread_and_the_cached_tokens_in_its_metadata(engine):
    thread = {"langsmith.metadata.thread_id": "order-7"}
    model = CHAT | {
        "langsmith.metadata.usage_metadata": json.dumps({"input_token_details": {"cache_read": 60}}),
        "gen_ai.prompt": json.dumps({"messages": [[{"kwargs": {"type": "human", "content": "Hi"}}]]}),
        "gen_ai.completion": json.dumps(
            {"generations": [[{"message": {"kwargs": {"type": "ai", "content": "Hello"}}}]]}
        ),
    }
    graph = span(1, 0, (0, 3), thread | {"langsmith.span.kind": "chain"}, name="shopper")
    export(engine, in_scope("langsmith", span(2, 1, (1, 2), model), graph))
    assert (engine.row("order-7")["label"], steps(engine, "order-7")) == ("shopper", EXCHANGE)
    assert (tokens(engine)["m"]["input"], tokens(engine)["m"]["cacheRead"]) == (40, 60)


def test_a_repeated_prompt_shows_once_and_a_late_request_rereads_no_others(engine, monkeypatch):
    asked = CHAT | {"gen_ai.input.messages": says("user", "Go on")}
    export(engine, [span(number, 1, (number, number), asked) for number in range(10, 40)])
    placed, events_of = [], Trace.events
    monkeypatch.setattr(Trace, "events", lambda *given: placed.append(given[1].span) or events_of(*given))
    export(engine, [span(5, 1, (5, 5), asked)])
    assert sorted(int(number, 16) for number in placed) == [5, 10]
    assert [event["ts"] for event in engine.events(TRACE) if event["kind"] == "prompt"] == [BEGAN + 5]
