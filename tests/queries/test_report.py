"""A report counts what happened in its period, and says how each session stood at the period's end."""

import asyncio
import random

import pytest

from board.queries.family import period, report
from board.queries.interface import Filters
from tests.inprocess import RESTARTS

DAY = 86400
TODAY = 1_800_000_000 // DAY * DAY
YESTERDAY = TODAY - DAY
PASSING = {"kind": "test", "cmd": "pytest", "ok": True, "detail": "3 passed in 0.1s"}
FAILING = {"kind": "test", "cmd": "pytest", "ok": False, "detail": "1 failed in 0.1s"}
IDLE = {"kind": "idle"}


def asks(text, **fields):
    return {"kind": "prompt", "detail": text, **fields}


def says(text, **fields):
    return {"kind": "message", "detail": text, **fields}


def edits(path):
    return {"kind": "edit", "file": f"/srv/shop/{path}"}


def spends(dollars):
    return {"kind": "usage", "usage": {"input": 10, "cost": dollars}}


def commits(sha, subject):
    output = f"[main {sha}] {subject}\n 1 file changed, 1 insertion(+)"
    return {"kind": "git", "cmd": f"git commit -m '{subject}'", "ok": True, "detail": output}


def tell(engine, session, start, *events, **fields):
    """The events are a minute apart."""
    common = {"session": session, "cwd": "/srv/shop", **fields}
    engine.send(*(common | {"ts": start + 60 * number} | event for number, event in enumerate(events)))


def report_of(engine, since=TODAY, until=TODAY + DAY, by="ticket", **filters):
    return engine.run(engine.queries.report(by, Filters(since=since, until=until, **filters))).report


def entries(found):
    return {entry["id"]: entry for group in found["groups"] for entry in group["sessions"]}


def grouped(found):
    return {group["key"]: ([entry["id"] for entry in group["sessions"]], group["cost"]) for group in found["groups"]}


@pytest.mark.parametrize("how", RESTARTS)
def test_a_session_over_two_days_is_split_between_them(engine, how):
    first = [asks("Fix the cart total", branch="SHOP-1-cart"), edits("cart.py"), FAILING, spends(1)]
    tell(engine, "s", YESTERDAY + 3600, *first, says("Rounding is off. Should I round up?"), IDLE)
    second = [asks("yes", branch="SHOP-2-tax"), asks("Add the tax too"), edits("tax.py"), edits("rates.py"), PASSING]
    tell(engine, "s", TODAY + 3600, *second, commits("abc1234", "Add tax"), spends(2), says("Tax is added."), IDLE)
    engine.restart(how)

    before, after = entries(report_of(engine, YESTERDAY, TODAY))["s"], entries(report_of(engine))["s"]
    expected = {
        "ticket": ("SHOP-1", "SHOP-2"),
        "headline": ("Fix the cart total", "Add the tax too"),
        "continued": (False, True),
        "prompts": (1, 2),
        "answer": ("Rounding is off. Should I round up?", "Tax is added."),
        "question": ("Should I round up?", None),
        "files": (1, 2),
        "tests": ("failed", "passed"),
        "outcome": ("done", "done"),
        "commits": ([], [{"sha": "abc1234", "subject": "Add tax"}]),
        "cost": (1, 2),
        "worked": (300, 480),
        "followUp": (["testsFailed", "question", "uncommitted"], []),
    }
    assert {name: (before[name], after[name]) for name in expected} == expected
    assert list(entries(report_of(engine, YESTERDAY, TODAY, ticket=frozenset({"SHOP-1"})))) == ["s"]
    assert not entries(report_of(engine, ticket=frozenset({"SHOP-1"})))


def test_the_end_of_a_past_period_agrees_with_the_row_of_that_time(engine):
    rng = random.Random(7)
    choices = [asks("Mend it"), says("Mended."), says("Which one?"), edits("a.py"), edits("b.py"), PASSING, FAILING]
    choices += [IDLE, IDLE, spends(1), commits("abc1234", "Mend"), {"kind": "session"}, {"kind": "wait"}]
    choices += [{"kind": "error"}, {"kind": "end"}, {"kind": "end", "ok": False}, IDLE | {"facts": {"outcome": "died"}}]
    engine.now, rows = YESTERDAY, {}
    tell(engine, "root", engine.now, edits("a.py"))
    for number in range(150):
        member = ("child", {"parent": "root"}) if rng.random() < 0.25 else ("root", {})
        tell(engine, member[0], engine.now + 1, rng.choice(choices) | {"branch": f"b{number // 20}"}, **member[1])
        engine.now += rng.choice([30, 30, 1000])
        rows[engine.now] = engine.row("root")
    names = ("status", "outcome", "tests", "files", "branch")
    for until, row in rows.items():
        entry = entries(report_of(engine, YESTERDAY, until))["root"]
        assert [entry[name] for name in names] == [row[name] for name in names], until
        assert entry["cost"] == row["withSubagents"]["cost"]
        assert "waiting" in entry["followUp"] or entry["question"] == row["question"]


def test_costs_add_up_to_the_usage_of_the_same_period(store):
    tell(store, "a", TODAY + 100, *map(spends, (1, 2, 4)), task="SHOP-1")
    tell(store, "helper", TODAY + 170, spends(8), parent="a")
    tell(store, "b", TODAY + 880, spends(16), spends(32), spends(64))
    tell(store, "c", TODAY + 500, {"kind": "message", "usage": {"input": 700, "model": "home-made"}}, task="SHOP-3")
    since, until = TODAY + 130, TODAY + 970
    found = report_of(store, since, until)
    assert grouped(found) == {"SHOP-1": (["a"], 14), "SHOP-3": (["c"], None), "shop": (["b"], 48)}
    usage = store.usage("session", since=since, until=until)["total"]
    assert (found["cost"], found["unpriced"]) == (usage["cost"], usage["unpriced"]) == (62, 700)
    assert report_of(store, since, since + 60)["cost"] == 10


@pytest.mark.parametrize(
    ("name", "value", "cost"), [("agent", "Nell", 3), ("agent", "Explore", 4), ("model", "small", 6), ("task", "7", 3)]
)
def test_a_filter_chooses_the_same_requests_as_in_usage(store, name, value, cost):
    small = {"kind": "usage", "usage": {"input": 10, "cost": 2, "model": "small"}}
    tell(store, "a", TODAY, spends(1), small, name="Nell", model="large", task="7")
    tell(store, "helper", TODAY, spends(4), parent="a", name="Explore", model="small")
    chosen = {name: frozenset({value})}
    assert report_of(store, **chosen)["cost"] == store.usage("session", **chosen)["total"]["cost"] == cost


@pytest.mark.parametrize("answered", [{}, {"duration": 1500, "facts": {"call": "deploy"}}])
def test_a_wait_is_cut_at_midnight_and_an_open_one_needs_follow_up(store, answered):
    tell(store, "s", TODAY - 360, asks("Deploy the shop"), {"kind": "wait", "summary": "Run deploy.sh?"} | answered)
    tell(store, "s", TODAY + 1200, {"kind": "command", "cmd": "./deploy.sh"}, IDLE)
    before, after = entries(report_of(store, YESTERDAY, TODAY))["s"], entries(report_of(store))["s"]
    assert (before["waited"], before["followUp"], before["question"]) == (300, ["waiting"], "Run deploy.sh?")
    assert (after["waited"], after["followUp"], after["asked"]) == (1200, [], [])
    assert after["headline"] == "Deploy the shop"


def test_sessions_in_which_nothing_happened_are_left_out(store):
    tell(store, "opened", TODAY, {"kind": "session"}, {"kind": "end"})
    tell(store, "cleared", TODAY, asks("/clear"), {"kind": "other"}, source="claude")
    for name, ending in {"closed": {}, "died": {"facts": {"outcome": "died"}}}.items():
        tell(store, name, YESTERDAY, asks("Fix the cart"), edits("cart.py"))
        tell(store, name, TODAY, {"kind": "end"} | ending)
    tell(store, "around", YESTERDAY - DAY, edits("cart.py"))
    tell(store, "around", TODAY, {"kind": "session"})
    assert {name: entry["followUp"] for name, entry in entries(report_of(store)).items()} == {"died": ["died"]}
    assert entries(report_of(store, YESTERDAY, TODAY)).keys() == {"closed", "died"}
    store.registry.delete("died")
    assert report_of(store)["groups"] == []


def test_sessions_past_the_limit_still_count_and_their_timelines_are_freed(engine, monkeypatch):
    monkeypatch.setattr(report, "MAX_SESSIONS", 2)
    for number in range(5):
        tell(engine, f"s{number}", TODAY + number, edits("cart.py"), spends(1))
    found = report_of(engine.restart())
    assert (grouped(found), found["more"], found["cost"]) == ({"shop": (["s3", "s4"], 5)}, 3, 5)
    assert not any(session.log.is_loaded for session in engine.registry.newest_first())


def test_a_long_session_is_read_in_slices_that_change_no_figure(engine, monkeypatch):
    turn = [asks("Do the next step"), {"kind": "wait"}, edits("cart.py"), says("Stepped."), IDLE]
    tell(engine, "s", TODAY - 90, *turn * 80)
    whole = report_of(engine)
    assert (entries(whole)["s"]["waited"], entries(whole)["s"]["worked"]) == (30 + 79 * 60, 120 + 79 * 180)
    monkeypatch.setattr(period, "_EVENTS_A_SLICE", 7)
    monkeypatch.setattr("board.system.time_slice._SLICE_SECONDS", 0)

    async def beside_other_work():
        task = asyncio.create_task(engine.queries.report("ticket", Filters(since=TODAY, until=TODAY + DAY)))
        turns = 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return task.result().report, turns

    sliced, turns = engine.run(beside_other_work())
    assert sliced == whole and turns > 30
