"""A row's context, plans' limits and budgets, from posted events."""

from contextlib import closing

import pytest

from board.model.dates import period_bound
from board.system.config import Budget, Config, ConfigError, load_config
from tests.inprocess import RESTARTS, Engine, at_once

DAY = 86400


def request(engine, session="s", model="gpt-4o", cost=None, facts=None, **fields):
    usage = {"input": fields.pop("tokens", 1000), "output": 50, "model": model, "cost": cost}
    engine.now += 1
    engine.post(session, kind="message", summary="hi", usage=usage, facts=facts, **fields)


def warnings(engine, kind, session="s"):
    return [warning["text"] for warning in engine.row(session)["warnings"] if warning["kind"] == kind]


def crossings(engine):
    return at_once(engine.queries.crossings())


def test_the_context_is_the_latest_own_request_and_falls_at_a_compaction(engine):
    engine.post(
        kind="message", usage={"input": 10, "cacheRead": 110_000, "cacheWrite": 5, "output": 7, "model": "gpt-4o"}
    )
    request(engine, tokens=300, facts={"usageOf": "side"})
    request(engine, "child", tokens=400, parent="s")
    request(engine, tokens=500, ts=engine.now - 100)
    engine.post(kind="usage", usage={"cost": 0.5})
    for how in RESTARTS:
        assert engine.restart(how).row()["context"] == {"used": 110_015, "window": 128_000}
    assert warnings(engine, "context") == ["The context is 86% full, and may soon be compacted."]
    engine.post(kind="other", summary="Compacted the conversation")
    assert (engine.row()["context"], engine.row()["warnings"]) == (None, [])
    request(engine, tokens=9000)
    assert engine.row()["context"]["used"] == 9000
    request(engine, tokens=90_000, facts={"requests": 3})
    assert engine.row()["context"] is None


@pytest.mark.parametrize(
    ("source", "model", "tokens", "window", "is_warned"),
    [
        ("claude", "claude-opus-4-5-20251101", 150_000, 200_000, True),
        ("claude", "claude-opus-4-6", 100_000, None, False),
        ("claude", "claude-opus-4-6", 150_000, None, True),
        ("claude", "claude-opus-4-6", 250_000, 1_000_000, False),
        ("claude", "claude-opus-4-8", 150_000, 1_000_000, False),
        ("claude", "claude-sonnet-5", 50_000, 1_000_000, False),
        ("claude", "claude-opus-4-8", 350_000, 1_000_000, True),
        ("claude", "claude-sonnet-4-5", 250_000, None, False),
        ("claude", "claude-sonnet-4-5[1m]", 150_000, 1_000_000, False),
        ("codex", "gpt-5.4", 250_000, None, False),
        ("mine", "claude-opus-4-6", 150_000, 1_000_000, False),
        ("mine", "claude-opus-4-99", 150_000, None, False),
        ("mine", None, 150_000, None, False),
    ],
)
def test_a_window_that_may_be_wrong_is_not_given(engine, source, model, tokens, window, is_warned):
    request(engine, source=source, model=model, tokens=tokens)
    assert engine.row()["context"] == {"used": tokens, "window": window}
    assert bool(warnings(engine, "context")) == is_warned


def test_a_stated_window_holds_only_for_its_model(engine):
    request(engine, facts={"window": {"model": "gpt-4o", "tokens": 64_000}})
    request(engine)
    assert engine.row()["context"]["window"] == 64_000
    request(engine, model="gpt-5")
    assert engine.row()["context"]["window"] == 400_000


def test_a_limit_crosses_twice_in_each_window(engine):
    def report(percent, resets_at, session="s"):
        engine.now += 1
        reading = {"source": "codex", "windowMinutes": 300, "usedPercent": percent, "resetsAt": resets_at}
        engine.post(session, kind="usage", facts={"limits": [reading | {"at": engine.now}]})
        return [crossing.id for crossing in crossings(engine)]

    reset = engine.now + 3600
    assert report(89, reset) == []
    [nearly] = report(91, reset)
    assert report(95, reset - 2, "other") == [nearly]
    [wholly] = report(100, reset + 1, "other")
    assert [(one.id, one.type) for one in crossings(engine.restart("without cache"))] == [(wholly, "limit")]
    assert crossings(engine)[0].text == "Codex CLI has used 100% of its 5h limit. It resets in 1h 00m."
    engine.registry.delete("other")
    assert [crossing.id for crossing in crossings(engine)] == [nearly]
    engine.now = reset + 10
    assert at_once(engine.queries.limits()) == []
    assert report(92, reset + 18_000) == [nearly] != [wholly]
    assert crossings(engine)[0].resets_at == reset + 18_000


@pytest.fixture
def budgeted(tmp_path):
    with closing(Engine(tmp_path / "budgeted", Config(budget=Budget(day=10, month=25, session=4)))) as engine:
        engine.now = period_bound("this-month", engine.now, is_end=False) + 10.5 * DAY
        yield engine


def test_a_session_is_budgeted_with_its_subagents(budgeted):
    request(budgeted, "child", cost=4.1, parent="s", id="early")
    assert [crossing.session for crossing in crossings(budgeted)] == ["child"]
    request(budgeted, cost=3)
    assert [crossing.session for crossing in crossings(budgeted)] == ["s"]
    request(budgeted, "child", cost=1, parent="s", id="early")
    assert crossings(budgeted) == []
    request(budgeted, "grandchild", cost=0.5, parent="child")
    request(budgeted, model="unheard-of")
    text = "This session has cost $4.50, over the session's budget of $4.00. Another 1,050 tokens have no price."
    assert (warnings(budgeted, "budget"), warnings(budgeted, "budget", "child")) == ([text], [])
    [crossing] = crossings(budgeted)
    assert (crossing.type, crossing.session) == ("budget", "s")
    for how in RESTARTS:
        assert crossings(budgeted.restart(how)) == [crossing]
    use = at_once(budgeted.queries.budgets())[2]
    assert (use["session"], use["cost"], use["unpriced"], use["passed"]) == ("s", 4.5, 1050, True)
    budgeted.registry.delete("grandchild")
    assert crossings(budgeted) == []


def test_each_day_and_each_amount_is_a_new_crossing(budgeted):
    def spend_a_day():
        for number in range(3):
            request(budgeted, f"{budgeted.now // DAY}-{number}", cost=3.5)
        return [crossing.id for crossing in crossings(budgeted)]

    budgeted.post("free", kind="prompt", summary="no request yet")
    [first] = spend_a_day()
    assert warnings(budgeted, "budget", f"{budgeted.now // DAY}-0") == [
        "Today has cost $10.50, over the day's budget of $10.00."
    ]
    assert warnings(budgeted, "budget", "free") == []
    budgeted.now += DAY
    assert crossings(budgeted) == []
    [second] = spend_a_day()
    budgeted.now += DAY
    third, month = spend_a_day()
    budgeted.config = Config(budget=Budget(day=10.25, month=25))
    raised, same_month = (crossing.id for crossing in crossings(budgeted.restart()))
    assert month == same_month
    assert len({first, second, third, raised, month}) == 5


@pytest.mark.parametrize(
    "setting", ['day = "$5"', "day = -1", "day = 0", "day = nan", "day = inf", "day = true", "week = 5"]
)
def test_a_bad_budget_is_named(tmp_path, setting):
    (tmp_path / "config.toml").write_text(f"[budget]\n{setting}\n")
    with pytest.raises(ConfigError, match=r"budget\.day|`week`.*budget"):
        load_config(tmp_path / "config.toml")
