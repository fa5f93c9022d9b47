"""Which price a request gets."""

from datetime import UTC, datetime

import pytest
from genai_prices.data_snapshot import get_snapshot

from board.model.price_library import built_in_table
from board.model.price_list import PriceList
from board.model.prices import Prices, Tokens
from board.store.price_file import PriceFiles
from board.system.config import Config, Price
from board.system.home import Home

MARCH, DECEMBER = (datetime(2026, month, 1, tzinfo=UTC).timestamp() for month in (3, 12))


def built_in_tables():
    return [built_in_table()]


def names_in(rule):
    return [rule.text] if rule.text else [name for part in rule.parts for name in names_in(part)]


def test_the_table_finds_the_entry_and_the_price_that_the_library_does():
    table, snapshot = built_in_table(), get_snapshot()
    listed = {name.lower() for one in table.providers for entry in one.entries for name in names_in(entry.rule)}
    for name in listed | {name.replace("-2025-12-11", "-20251211") for name in listed} | {"gpt-5-20251341", "team"}:
        entry = table.entry_for(name)
        try:
            _, info = snapshot.find_provider_model(name, None, None, None)
        except LookupError:
            assert entry is None, name
            continue
        assert (entry.name, entry.window) == (info.id, info.context_window), name
        for ts in (1.7e9, MARCH, MARCH + 3 * 3600, DECEMBER - 1, DECEMBER + 7 * 3600):
            price = vars(info.get_prices(datetime.fromtimestamp(ts, UTC))).get("output_mtok") or 0
            assert entry.standard.price_at(ts).rates_for(0).output == float(getattr(price, "base", price)), name


def test_the_cached_tables_are_made_again_when_damaged_or_out_of_date(tmp_path):
    home = Home(tmp_path)
    home.cache.mkdir()
    files = PriceFiles.of(home)
    assert not files.has_tables()
    files.prepare_tables()
    assert (files.has_tables(), files.read_tables()) == (True, built_in_tables())
    files.tables.write_bytes(files.tables.read_bytes().replace(b"claude-opus", b"claude-opvs"))
    assert (files.has_tables(), files.read_tables(), files.has_tables()) == (False, built_in_tables(), True)
    home.price_list.write_text("[]")
    assert not PriceFiles.of(home).has_tables()


@pytest.mark.parametrize(
    ("model", "listed_as", "is_exact"),
    [
        ("claude-opus-4-8[1m]", "claude-opus-4-8", True),
        ("claude-opus-4-1-20250805", "claude-opus-4-1", True),
        ("claude-opus-4-10", "claude-opus-4-8", False),
        ("us.anthropic.claude-sonnet-4-9-20270101-v1:0", "claude-sonnet-4-6", False),
        ("claude-haiku-3-9", "claude-3-5-haiku-latest", False),
        ("openai/gpt-5.9-mini", "gpt-5.4-mini", False),
        ("gemini-2.9-pro-preview-05-06", "gemini-2.5-pro", False),
        ("claude-opus-1", None, None),
        ("claude-limerick-9", None, None),
        ("team-coder-32b", None, None),
    ],
)
def test_a_model_is_found_in_the_list_or_else_an_earlier_one_of_its_family(model, listed_as, is_exact):
    found = PriceList(built_in_tables).find(model)
    assert (found and found.name, found and found.is_exact) == (listed_as, is_exact)


@pytest.mark.parametrize(
    ("model", "tier", "ts", "factor", "is_exact"),
    [
        ("claude-opus-4-8", "fast", DECEMBER, 2, True),
        ("claude-opus-4-6", "fast", MARCH, 6, False),
        ("claude-opus-4-6", "fast", DECEMBER, 1, False),
        ("gpt-5.4", "priority", MARCH, 2, True),
        ("gpt-5.5", "priority", DECEMBER, 2.5, True),
        ("gpt-5.4", "flex", DECEMBER, 0.5, True),
        ("gpt-5.4", "default", DECEMBER, 1, True),
        ("gpt-5.9", "priority", DECEMBER, 2.5, False),
    ],
)
def test_a_tier_changes_the_price(model, tier, ts, factor, is_exact):
    prices, tokens = Prices({}, built_in_tables), Tokens(1000, 200, 0, 0)
    assert prices.cost(model, tokens, ts, tier=tier) == pytest.approx(factor * prices.cost(model, tokens, ts))
    assert prices.is_exact(model, tier) == is_exact


def test_cache_rates_that_the_owner_leaves_out_are_in_the_familys_proportion():
    own = {"input": 10, "output": 40}
    own_rates = {"claude-opus-4-9": own, "claude-opus-4-8": own | {"cacheWrite": 11}, "team-coder": own}
    prices = Prices(own_rates, built_in_tables)
    assert prices.own_rates("claude-opus-4-9", DECEMBER) == (10, 40, 1, 12.5, 20, 0)
    assert prices.own_rates("claude-opus-4-8", DECEMBER) == (10, 40, 1, 11, 11, 0)
    assert prices.own_rates("team-coder", DECEMBER) == (10, 40, 10, 10, 10, 0)


def test_the_order_of_prices(engine):
    engine.config = Config(prices={"claude-opus-4-7": Price(input=2, output=2)})
    engine.restart()
    cases = {
        "sender": ("claude-opus-4-7", 1, 7, (1, 0)),
        "owner": ("claude-opus-4-7", None, 7, (2, 0)),
        "list": ("claude-opus-4-8", None, 7, (5, 0)),
        "agent": ("claude-opus-4-9", None, 7, (7, 0)),
        "family": ("claude-opus-4-9", None, 0, (5, 10**6)),
        "none": ("team-coder", None, 0, (None, 0)),
    }
    for name, (model, stated, agent_cost, expected) in cases.items():
        usage = {"model": model, "input": 10**6, "cost": stated}
        engine.post(name, parent="top", usage=usage, facts={"agentCost": agent_cost})
        assert (engine.row(name)["cost"], engine.row(name)["approximate"]) == expected, name
    engine.post("top")
    family = engine.row("top")["withSubagents"]
    assert (family["cost"], family["approximate"], family["unpriced"]) == (20, 10**6, 10**6)
