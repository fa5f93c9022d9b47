"""Usage in both stores: its groupings, a period's edges, time zones, waits, and the breakdown for the page."""

import random
from collections import Counter
from datetime import date, datetime
from zoneinfo import ZoneInfo

from board.queries.interface import Filters
from tests.inprocess import at_once

DAY = 86400


def column(store, by, name="input", **filters):
    return [(row["key"], row[name]) for row in store.usage(by, **filters)["rows"]]


def test_groups_come_costliest_first_and_filters_choose_sessions_or_requests(store, monkeypatch):
    monkeypatch.setattr("board.team.usage._FEW_SESSIONS", 1)  # at a team, two sessions then count as many
    store.post("a", cwd="/srv/shop", source="x", name="Nell", task="7", usage={"input": 1, "cost": 1, "model": "v/big"})
    store.post("a", usage={"input": 2, "cost": 2, "model": "small"}, title="Cart")
    store.post("b", cwd="/srv/blog", branch="fix", usage={"input": 4, "cost": 4, "model": "v/big"})
    store.post("c", usage={"input": 8, "model": "unheard-of"})
    assert column(store, "model", "cost") == [("v/big", 5), ("small", 2), ("unheard-of", None)]
    assert column(store, "project") == [("blog", 4), ("shop", 3), (None, 8)]
    assert column(store, "agent") == [(store.you, 12), ("Nell", 3)]
    assert column(store, "task") == [(None, 12), ("7", 3)]
    assert column(store, "source") == [(None, 12), ("x", 3)]
    assert column(store, "branch") == [("fix", 4), (None, 11)]
    assert column(store, "owner") == [(store.you if store.is_team else None, 15)]
    assert column(store, "session", "title") == [("b", None), ("a", "Cart"), ("c", None)]
    total = store.usage("day")["total"]
    assert (total["input"], total["cost"], total["unpriced"], total["requests"]) == (15, 7, 8, 4)

    assert column(store, "project", model={"big"}) == [("blog", 4), ("shop", 1)]
    assert column(store, "model", model={"big", "small"}) == [("v/big", 5), ("small", 2)]
    assert column(store, "model", project={"shop"}) == [("small", 2), ("v/big", 1)]
    assert column(store, "model", project={"shop", "blog"}) == [("v/big", 5), ("small", 2)]
    nothing = store.usage("day", model={"none"})
    assert (nothing["rows"], nothing["total"]["cost"], nothing["total"]["input"]) == ([], None, 0)


def test_any_period_is_exact_to_the_second_in_any_time_zone(store):
    chance = random.Random(5)
    start = datetime(2025, 3, 25, tzinfo=ZoneInfo("UTC")).timestamp()  # the clocks change on 30 March and on 6 April
    times = [start + chance.choice([1, 900, 3600]) * chance.randrange(480) + chance.randrange(2) for _ in range(150)]
    requests = [(ts, number + 1) for number, ts in enumerate([1, *times])]
    store.send(*({"session": f"s{size % 3}", "ts": ts, "usage": {"input": size}} for ts, size in requests))
    for name in ("UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"):
        zone = ZoneInfo(name)
        periods = [sorted(chance.sample(times, 2)) for _ in range(3)]
        for since, until in [*periods, (times[0], times[0] + 0.5), (None, times[1]), (times[2], None), (0, 1e18)]:
            days = Counter()
            for ts, size in sorted(requests):
                if (since or 0) <= ts < (until or 1e18):
                    days[datetime.fromtimestamp(ts, zone).date().isoformat()] += size
            of_sessions = chance.choice([frozenset(), frozenset({"s0", "s1", "s2"})])
            assert column(store, "day", since=since, until=until, zone=zone, session=of_sessions) == list(days.items())
            assert store.usage("model", since=since, until=until)["total"]["input"] == days.total()


def test_a_wait_counts_in_the_quarter_of_an_hour_in_which_it_began(store):
    began = store.now - 3 * 900 + 100
    store.post(ts=began, kind="wait", model="m", cwd="/srv/shop")
    store.post(ts=began + 42.5, kind="prompt")
    assert column(store, "project", "waited") == [("shop", 42.5)]
    assert column(store, "project", "waited", since=began + 300, model={"m"}) == [("shop", 42.5)]
    assert column(store, "project", "waited", since=began + 800) == column(store, "model") == []


def test_the_breakdown_ranks_by_a_measure_and_spreads_the_top_groups_over_days(store):
    first, second = date(2027, 1, 13), date(2027, 1, 14)
    spent = [("a", "shop", 2, 1, 8), ("a", "shop", 1, 2, 4), ("b", "blog", 1, 40, 2), ("c", "wiki", 2, 10, 1)]
    for session, project, days_ago, tokens, cost in spent:
        usage = {"input": tokens, "cost": cost}
        store.post(session, ts=store.now - days_ago * DAY, cwd=f"/srv/{project}", usage=usage)
    store.post("c", ts=store.now - 2 * DAY, usage={"input": 5, "model": "unheard-of"})

    def breakdown(by, measure=None):
        return at_once(store.queries.usage_breakdown(by, Filters(zone=ZoneInfo("UTC")), measure, 2, 1))

    usage = breakdown("project")
    assert (usage.measure, usage.session_count, usage.more_groups, usage.top_keys) == ("cost", 3, 1, ["shop"])
    assert [(one.key, one.share) for one in usage.groups] == [("shop", 12 / 15), ("blog", 2 / 15)]
    assert usage.series == [{first: 8, second: 4}, {first: 1, second: 2}]
    assert ([one.key for one in usage.top_sessions], usage.names["a"].project) == (["a"], "shop")
    assert (usage.unpriced_models, usage.waited_by_day) == (["unheard-of"], {first: 0, second: 0})

    usage = breakdown("session", "tokens")
    assert ([one.key for one in usage.groups], usage.more_groups, set(usage.names)) == (["b", "c"], 1, {"b", "c"})
    assert usage.series == [{second: 40}, {first: 16, second: 2}]
    usage = breakdown("day")
    assert ([one.key for one in usage.groups], usage.series) == (["2027-01-14", "2027-01-13"], [{first: 9, second: 6}])
