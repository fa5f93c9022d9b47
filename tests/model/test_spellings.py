"""Fields as people and model providers spell them give the same event as the documented ones."""

from datetime import datetime

import pytest

from board.model.cleaning import events_in
from board.model.event import without
from board.model.jsontext import encode
from board.model.masking import Masker

MASKER = Masker()


def posted(**fields):
    warnings = []
    (event,) = events_in(encode({"session": "s", **fields}), MASKER, warnings.append)
    return event, warnings


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"agentId": "45-cart-1"}, {"agent": "45-cart-1"}),
        ({"agent": "", "agent_id": 7, "AGENT-NAME": "Nell"}, {"agent": "7", "name": "Nell"}),
        ({"Name": "Nell", "Kind": "Wait"}, {"name": "Nell", "kind": "wait"}),
        ({"name": "Nell", "agentName": "Wren"}, {"name": "Nell"}),
        ({"session": None, "session_id": "other"}, {"session": "other"}),
        ({"timestamp": "2026-03-09T12:00:00Z", "duration_ms": 1500}, {"ts": 1773057600, "duration": 1.5}),
        ({"type": "test", "command": "pytest", "OK": False}, {"kind": "test", "cmd": "pytest", "ok": False}),
        ({"agent_type": "Explore", "exit_code": 1}, {"name": "Explore", "ok": False}),
        ({"success": True, "timestamp": 12.5}, {"ok": True}),
        ({"type": "invoice", "parentId": "span-1", "note": "x", "V": 9}, {}),
    ],
)
def test_a_field_that_is_plainly_ours_is_read_and_also_kept(sent, meant):
    event, warnings = posted(**sent)
    assert (without(event, ["extra"]), warnings) == ({"session": "s", **meant}, [])
    assert event["extra"] == {name: value for name, value in sent.items() if name not in ("agent", "name", "session")}


@pytest.mark.parametrize(
    "sent",
    [
        {"usage": {"input_tokens": 500, "output_tokens": 90, "cache_read_input_tokens": 300}},
        {"usage": {"prompt_tokens": 800, "completion_tokens": 90, "prompt_tokens_details": {"cached_tokens": 300}}},
        {"usage": {"input_tokens": 800, "output_tokens": 90, "input_tokens_details": {"cached_tokens": 300}}},
        {"usage": {"input_tokens": 800, "output_tokens": 90, "cached_input_tokens": 300}},
        {"usage": {"prompt_tokens": 800, "completion_tokens": 90, "cache_read_input_tokens": 300}},
        {"usage": {"inputTokens": 500, "outputTokens": 90, "cacheReadInputTokens": 300, "totalTokens": 590}},
        {"usage": {"input_tokens": 500, "output_tokens": 90, "cache_read_tokens": 300, "total_tokens": 890}},
        {"usage": {"Input": 500, "output": 90, "cache_read": "300"}},
        {"usage_metadata": {"input_tokens": 800, "output_tokens": 90, "input_token_details": {"cache_read": 300}}},
        {
            "usageMetadata": {
                "promptTokenCount": 800,
                "cachedContentTokenCount": 300,
                "candidatesTokenCount": 50,
                "thoughtsTokenCount": 40,
            }
        },
        {"input_tokens": 500, "output_tokens": 90, "cache_read_input_tokens": 300},
    ],
)
def test_each_providers_usage_gives_counts_that_do_not_overlap(sent):
    event, warnings = posted(**sent)
    assert (event["usage"], warnings) == ({"input": 500, "output": 90, "cacheRead": 300}, [])


def test_what_decides_a_price_is_read_from_a_providers_usage():
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 4}}
    event, _ = posted(usage=usage | {"speed": "fast", "server_tool_use": {"web_search_requests": 2}})
    assert event["usage"] == {"input": 5, "cacheWrite": 9, "cacheWrite1h": 4}
    assert event["facts"] == {"tier": "fast", "searches": 2}
    assert "facts" not in posted(usage=usage | {"speed": "standard", "service_tier": "standard"})[0]


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"usage": {"total_tokens": 9}}, "no known token count (it holds total_tokens)"),
        ({"usage": {"input_tokens": -1, "output_tokens": 2}}, "'input_tokens' was not read"),
        ({"usage": {"input_tokens": 9, "cache_read_tokens": 2}}, "read as including them"),
        ({"Usage": 12}, "'Usage' was not read as 'usage'"),
        ({"timestamp": "teatime"}, "'timestamp' was not read as 'ts'"),
    ],
)
def test_what_is_not_understood_is_accepted_with_a_warning(sent, words):
    event, (warning,) = posted(**sent)
    assert words in warning
    assert event["extra"] == sent


def test_a_sender_that_fails_to_name_its_agent_is_not_the_person(engine):
    engine.post(agentId={"id": 7})
    assert engine.row()["label"] == "Session · s"


@pytest.mark.parametrize(("sent", "meant"), [("20260309", (2026, 3, 9)), ("20260309143005", (2026, 3, 9, 14, 30, 5))])
def test_a_date_without_separators_is_not_taken_for_an_epoch_time(sent, meant):
    assert posted(ts=sent)[0]["ts"] == datetime(*meant).timestamp()


def test_the_reply_and_the_command_give_warnings_only_when_there_are_some(board):
    assert board.send({"session": "s", "summary": "café"}) == {"ok": True, "accepted": 1, "duplicates": 0}
    reply = board.http.post("/api/events", content='{"session": "s", "summary": "café"}'.encode("cp1252")).json()
    assert (reply["accepted"], "not UTF-8" in reply["warnings"][0]) == (1, True)
    assert len(board.send([{"session": "s", "usage": {f"n{n % 30}": 1}} for n in range(90)])["warnings"]) == 20
    done = board.cli("post", stdin='{"session": "s", "usage": {"tokens": 5}}')
    assert (done.returncode, "no known token count" in done.stderr) == (0, True)
