"""The model, date and project filters, and the names of projects."""

import random
from datetime import datetime

import pytest

from board.model.dates import period_bound
from board.queries.interface import Filters
from board.store.active_periods import LONGEST_PAUSE
from tests.inprocess import RESTARTS, at_once


def listed(engine, **filters):
    chosen = {name: frozenset({value}) if isinstance(value, str) else value for name, value in filters.items()}
    return sorted(row["id"] for row in at_once(engine.queries.list_sessions(Filters(**chosen), 100)).rows)


def projects(engine):
    return {session: row["project"] for session, row in engine.rows().items()}


def test_any_model_that_a_session_used_matches_and_is_offered(store):
    store.post(id="first", model="vendor/old")
    store.post(usage={"input": 1, "model": "helper"})
    store.post(model="new")
    for how in RESTARTS:
        store.restart(how)
        assert [listed(store, model=name) for name in ("vendor/old", "old", "helper", "new")] == [["s"]] * 4
        assert at_once(store.queries.filter_values(9))["model"] == ["helper", "new", "old"]
    store.post(id="first", removed=True)
    assert listed(store, model="old") == []


def test_a_period_matches_the_sessions_with_an_event_in_it(store):
    chance, start = random.Random(7), store.now - 10**6
    times = {f"s{count}": [start + 100 * chance.randrange(400) for _ in range(count)] for count in (1, 2, 5, 20, 60)}
    store.send(*({"session": session, "ts": ts} for session in times for ts in times[session]))
    store.restart()
    for _ in range(60 if store.is_team else 500):
        since = start + 100 * chance.randrange(-20, 420)
        until = since + LONGEST_PAUSE + 100 * chance.randrange(10)
        expected = sorted(session for session in times if any(since <= ts < until for ts in times[session]))
        assert listed(store, since=since, until=until) == expected
    assert store.is_team or not any(session.log.is_loaded for session in store.registry.newest_first())


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("today", "2026-01-01", "2026-01-02"),
        ("Yesterday", "2025-12-31", "2026-01-01"),
        ("this-week", "2025-12-29", "2026-01-05"),
        ("last-week", "2025-12-22", "2025-12-29"),
        ("this-month", "2026-01-01", "2026-02-01"),
        ("last-month", "2025-12-01", "2026-01-01"),
        ("7d", "2025-12-25T15:00", "2025-12-25T15:00"),
        ("12h", "2026-01-01T03:00", "2026-01-01T03:00"),
        ("2025-03-09", "2025-03-09", "2025-03-09"),
        ("9999-01-01", "9999-01-01", "9999-01-01"),
    ],
)
def test_times_as_people_type_them(text, since, until):
    now = datetime(2026, 1, 1, 15).timestamp()
    bounds = [period_bound(text, now, is_end=is_end) for is_end in (False, True)]
    assert bounds == [datetime.fromisoformat(bound).timestamp() for bound in (since, until)]


def test_folders_of_one_name_are_told_apart_only_while_they_clash(store):
    in_shop = {"project": "backend", "repository": "/src/shop/backend"}
    store.post("main", cwd="/src/shop/backend", facts=in_shop, usage={"input": 1})
    store.post("worktree", cwd="/tmp/fix/backend", facts=in_shop, usage={"input": 2})
    store.post("subfolder", cwd="/src/shop/backend/api", facts={"project": "backend"})
    store.post("lost-worktree", cwd="/home/me/.tool/worktrees/1f/backend")
    assert set(projects(store).values()) == {"backend"}

    store.post("blog", cwd="C:\\blog\\backend\\", usage={"input": 4})
    shop = dict.fromkeys(("main", "subfolder", "worktree"), "shop/backend")
    assert projects(store) == projects(store.restart()) == shop | {"blog": "blog/backend", "lost-worktree": "backend"}
    assert {row["key"]: row["input"] for row in store.usage("project")["rows"]} == {
        "shop/backend": 3,
        "blog/backend": 4,
    }
    assert listed(store, project="shop/backend") == listed(store, project="/src/shop/backend") == list(shop)
    assert len(listed(store, project="backend")) == 5

    store.registry.delete("blog")
    assert set(projects(store).values()) == {"backend"}


def test_a_worktree_that_is_gone_belongs_to_the_folder_that_kept_it(engine):
    folders = ("/src/shop", "/src/shop/.worktrees/2", "/src/shop/.worktrees/3/api", "/home/me/.worktrees/blog")
    for number, cwd in enumerate(folders):
        engine.post(f"s{number}", cwd=cwd)
    assert projects(engine) == {"s0": "shop", "s1": "shop", "s2": "shop", "s3": "blog"}


def test_you_is_never_an_agents_or_an_unknown_session(store):
    store.post("mine")
    store.post("agents", agent="a1")
    store.post("unknown", origin="unknown")
    assert listed(store, agent=store.you) == ["mine"]


def test_each_name_chooses_only_its_own_project(store):
    for number, cwd in enumerate(("/a/api", "/x/a/api", "/y/a/api", "/y/b/api")):
        store.post(f"s{number}", cwd=cwd)
    assert projects(store) == {"s0": "/a/api", "s1": "x/a/api", "s2": "y/a/api", "s3": "b/api"}
    assert all(listed(store, project=name) == [session] for session, name in projects(store).items())


def test_a_subagent_belongs_to_its_parents_project_even_if_it_came_first(engine):
    engine.post("grandchild", parent="child", cwd="/srv/shop/vendor/shop")
    engine.post("child", parent="root")
    assert projects(engine) == {"grandchild": "shop", "child": None}
    engine.post("root", cwd="/srv/mall")
    engine.post("other", cwd="/srv/shop")
    assert projects(engine) == dict.fromkeys(("root", "child", "grandchild"), "mall") | {"other": "shop"}


def test_a_relative_path_overlaps_only_within_one_project(engine):
    for session, repository in (("a", "/shop/api"), ("b", "/shop/api"), ("c", "/blog/api")):
        engine.post(session, kind="edit", file="app.py", facts={"repository": repository})
    assert {session: len(row["warnings"]) for session, row in engine.rows().items()} == {"a": 1, "b": 1, "c": 0}
