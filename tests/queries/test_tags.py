"""Tags and tickets in rows, filters and usage, and the tags of a run."""

import pytest

from board.queries.interface import Filters
from tests.inprocess import RESTARTS, at_once


def spend(engine, session, cost, **fields):
    engine.post(session, usage={"input": 10, "cost": cost}, **fields)


def listed(engine, **filters):
    chosen = Filters(**{name: frozenset([value]) for name, value in filters.items()})
    return {row["id"] for row in at_once(engine.queries.list_sessions(chosen, 100)).rows}


def costs(engine, by):
    return {row["key"]: row["cost"] for row in engine.usage(by)["rows"]}


@pytest.fixture
def shop(store):
    spend(store, "root", 1, name="Nell", task="SHOP-101", branch="fix/45-cart")
    spend(store, "child", 2, parent="root", name="Explore", branch="worktree-agent-a426df90")
    spend(store, "far", 4, branch="fix/45-cart", facts={"host": "build-box"})
    spend(store, "plain", 8)
    store.registry.marks.tags.update({"root": ["Billing", "urgent"], "far": ["billing"]})
    return store


def test_a_subagent_counts_under_its_roots_tags_and_ticket(shop):
    rows = shop.rows()
    assert [(rows[one]["label"], rows[one]["ticket"]) for one in ("root", "child")] == [
        ("Nell", "SHOP-101"),
        ("Explore", "SHOP-101"),
    ]
    assert listed(shop, tag="billing") == {"root", "child", "far"}
    assert listed(shop, ticket="SHOP-101") == {"root", "child"}
    assert listed(shop, branch="fix/45-cart") == {"root", "far"}
    own_host = "buildbox" if shop.is_team else None
    assert listed(shop, host="build-box") == {"far"}
    assert listed(shop, host=own_host or "local") == {"root", "child", "plain"}
    assert costs(shop, "ticket") == {"SHOP-101": 3, "#45": 4, None: 8}
    assert costs(shop, "host") == {"build-box": 4, own_host: 11}


def test_a_session_with_two_tags_counts_once_in_the_total_and_the_chart(shop):
    assert {key and key.lower(): cost for key, cost in costs(shop, "tag").items()} == {
        "billing": 7,
        "urgent": 3,
        None: 8,
    }
    usage = at_once(shop.queries.usage_breakdown("tag", Filters(), "cost", 100, 6))
    assert usage.total["cost"] == sum(sum(days.values()) for days in usage.series) == 15


def start_run(engine, run_id="run-1", agent="own", tags=("nightly",), is_own=True, **times):
    run = {"id": run_id, "tags": tags, "agents": [agent], "ownAgent": agent if is_own else None}
    engine.ingest.run_tags.add(run | {"since": engine.now, "until": None} | times)


@pytest.mark.parametrize("how", RESTARTS)
def test_a_runs_session_gets_its_tags_once_whichever_arrives_first(engine, how):
    engine.post("early", agent="own")
    start_run(engine)
    assert engine.row("early")["tags"] == ["nightly"]
    engine.registry.marks.tags.update({"early": ["mine"]})
    engine.restart(how)
    for session, agent in (("early", "own"), ("late", "own"), ("other", "another")):
        engine.post(session, agent=agent)
    assert {one: row["tags"] for one, row in engine.rows().items()} == {
        "early": ["mine"],
        "late": ["nightly"],
        "other": [],
    }


def test_under_a_shared_agent_id_only_sessions_that_start_during_the_run_are_tagged(engine):
    began = engine.now
    engine.post("before", agent="nell", ts=began - 5)
    start_run(engine, agent="nell", is_own=False, until=began + 10)
    start_run(engine, agent="nell", is_own=False)  # the run's start was spooled, and arrives after its end
    for session, ts in (("before", began + 1), ("during", began + 1), ("after", began + 20)):
        engine.post(session, agent="nell", ts=ts)
    assert listed(engine, tag="nightly") == {"during"}


def test_counts_agree_with_the_pages_groups(store):
    store.post("root", name="Nell", kind="command")
    for child in ("one", "two"):
        store.post(child, parent="root", name="Explore", kind="wait")
    store.post("busy", kind="edit", usage={"input": 1, "cost": 2})
    store.post("old", kind="edit", ts=store.now - 5 * 86400, usage={"input": 1, "cost": 50})
    store.send(*({"session": "done", "name": "Rook", "kind": kind} for kind in ("edit", "idle")))
    store.post("dismissed", kind="wait")
    store.registry.marks.dismissed.update({"dismissed": {"count": 1, "at": store.now}})
    counts, page = at_once(store.queries.counts(None)), store.run(store.queries.overview(Filters(), 50, 50))
    assert counts[:3] == (len(page.blocked), len(page.working), len(page.done_ids)) == (1, 1, 1)
    assert counts.today["cost"] == 2
