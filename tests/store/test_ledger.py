import itertools
import math
from datetime import UTC, datetime
from zlib import crc32

import genai_prices
import pytest

from board.model.prices import Prices, Tokens
from board.system.config import Config, Price
from tests.inprocess import RESTARTS
from tests.model.test_prices import built_in_tables


def spent(engine, session="s"):
    row = engine.row(session)
    return sum(row["usage"].values()), row["cost"], row["unpriced"]


@pytest.mark.parametrize("order", list(itertools.permutations(["original", "fork", "zeroed"])))
def test_a_request_counts_once_overall_and_for_the_original(engine, order):
    for session in order:
        usage = {"request": "r", "input": 0 if session == "zeroed" else 50}
        engine.post(session, ts=5, usage=usage, facts={"copied": session != "original"})
    for how in RESTARTS:
        assert [spent(engine.restart(how), session)[0] for session in ("original", "fork", "zeroed")] == [50, 0, 0]
    engine.log("original").unlink()
    assert [spent(engine.restart(), session)[0] for session in ("fork", "zeroed")] == [50, 0]


def test_a_request_counts_at_its_largest(engine):
    for output in (1, 300, 20):
        engine.post(usage={"request": "r", "output": output})
    assert spent(engine)[0] == 300


def test_unpriced_tokens_are_never_free(engine):
    engine.post(usage={"model": "unheard-of", "input": 10})
    assert spent(engine) == (10, None, 10)
    engine.post(usage={"model": "claude-opus-4-8", "output": 12_000})
    assert spent(engine) == (12_010, 0.30, 10)


def test_each_request_keeps_the_price_of_its_own_model(engine):
    engine.post(model="claude-opus-4-8")
    engine.post(usage={"output": 12_000})
    engine.post(model="unheard-of")
    engine.post("child", parent="s", name="Explore", usage={"cost": 0.05, "input": 1})
    row = engine.restart("without cache").row()
    assert (row["cost"], row["withSubagents"]["cost"], row["withSubagents"]["usage"]["input"]) == (0.30, 0.35, 1)


def test_a_price_in_the_configuration_applies_to_history(engine):
    engine.post(usage={"model": "acme/own", "input": 10**6, "cacheRead": 10**6, "cacheWrite": 10**6})
    engine.config = Config(prices={"own": Price(input=2, output=9, cache_read=0)})
    assert spent(engine.restart()) == (3 * 10**6, 4.0, 0)


@pytest.mark.parametrize("model", ["claude-opus-4-8", "claude-sonnet-4-5-20250929", "gpt-5.5", "gemini-2.5-pro"])
@pytest.mark.parametrize("tokens", [Tokens(900, 50, 20_000, 3000, 1000), Tokens(5, 700, 300_000, 0, 0)])
def test_costs_equal_the_librarys_own(model, tokens):
    when = datetime(2026, 6, 1, tzinfo=UTC)
    usage = genai_prices.Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
    )
    listed = genai_prices.calc_price(usage, model, genai_request_timestamp=when).total_price
    assert Prices({}, built_in_tables).cost(model, tokens, when.timestamp()) == pytest.approx(float(listed))


def test_a_price_does_not_depend_on_the_request_before_it():
    sizes = (10, 200_000, 200_001, 272_000, 272_001)
    requests = list(itertools.product(("claude-sonnet-4-5", "gpt-5.4"), sizes))
    alone = {
        (model, size): Prices({}, built_in_tables).cost(model, Tokens(size, 9, 0, 0, 0), 1.78e9)
        for model, size in requests
    }
    assert alone["gpt-5.4", 272_001] > 1.5 * alone["gpt-5.4", 200_000]
    prices = Prices({}, built_in_tables)
    for model, size in itertools.chain.from_iterable(itertools.permutations(requests, 2)):
        assert prices.cost(model, Tokens(size, 9, 0, 0, 0), 1.78e9) == alone[model, size]


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"])
def test_a_gateways_name_for_a_model_finds_its_price(name):
    assert Prices({}, built_in_tables).cost(name, Tokens(0, 10**5, 0, 0, 0), 1.78e9) == pytest.approx(1.5)


def test_a_sum_of_short_requests_is_not_priced_as_one_long_one(engine):
    def usage(tokens):
        return {"model": "gpt-5.4", "input": tokens}

    engine.post("short", usage=usage(50_000))
    engine.post("sum", usage=usage(500_000), facts={"requests": 10})
    engine.post("long", usage=usage(500_000))
    short, summed, long = (engine.row(session)["cost"] for session in ("short", "sum", "long"))
    assert summed == pytest.approx(10 * short)
    assert long > summed


def test_two_requests_with_one_hash_both_count(engine):
    assert crc32(b"plumless") == crc32(b"buckeroo")
    engine.post("a", usage={"request": "plumless", "input": 5})
    engine.post("b", usage={"request": "buckeroo", "input": 7})
    engine.post("c", usage={"request": "plumless", "input": 6})
    assert [spent(engine, session)[0] for session in "abc"] == [0, 7, 6]


def test_a_period_sums_sessions_inside_it_across_its_ends_and_outside_it(engine):
    times = {"early": [100, 899], "inside": [1800, 2699], "across": [950, 1000, 2000, 3650, 3700], "late": [3700, 9000]}
    for session, moments in times.items():
        for ts in moments:
            engine.post(session, ts=ts, usage={"model": "m", "input": ts})
    edges = [0, 900, 1000, 1800, 2000, 2700, 3700, 9000, math.inf]
    for how in (None, *RESTARTS):
        ledger = (engine.restart(how) if how else engine).registry.ledger
        for (since, until), by_slot in itertools.product(itertools.combinations(edges, 2), (False, True)):
            rows = ledger.between(since, until, by_slot=by_slot)
            for session, moments in times.items():
                expected = sum(ts for ts in moments if since <= ts < until)
                assert sum(row[4] for row in rows if row[0] == session) == expected, (session, since, until)
