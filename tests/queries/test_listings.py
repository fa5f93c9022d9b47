"""Listings, the front page and long searches, in both stores."""

import pytest

from board.queries.interface import Filters, NoSuchSession, Search
from board.queries.search_syntax import parse_query
from board.team import search as team_search
from board.team import search_stretches
from tests.inprocess import at_once

DAY = 86400


def test_pages_hold_each_matching_session_once_and_say_the_total(store):
    for number in range(9):
        store.post(f"s{number}", ts=store.now - 10**6 - number // 2, cwd=f"/srv/p{number % 3}", source="x")
    wanted = {
        Filters(): range(9),
        Filters(project=frozenset({"p1"})): (1, 4, 7),
        Filters(project=frozenset({"p0", "/srv/p0", "p1"}), source=frozenset({"x"})): (0, 1, 3, 4, 6, 7),
        Filters(project=frozenset({"p1"}), since=store.now - 10**6 - 2): (1, 4),
        Filters(status=frozenset({"working"})): (),
    }
    for filters, numbers in wanted.items():
        pages = [at_once(store.queries.list_sessions(filters, 1))]
        while pages[-1].next:
            pages.append(at_once(store.queries.list_sessions(filters, 2, pages[-1].next)))
        rows = [row for page in pages for row in page.rows]
        assert sorted(row["id"] for row in rows) == [f"s{number}" for number in numbers]
        assert [row["last"] for row in rows] == sorted((row["last"] for row in rows), reverse=True)
        assert {page.total for page in pages} == {len(numbers)}
    assert at_once(store.queries.filter_values(2))["source"] == ["x"]
    store.registry.delete("s0")
    assert at_once(store.queries.count_sessions()) == 8


def test_what_a_user_types_is_only_ever_text(store):
    store.post(title="100% of a_b \\ 'quoted'", kind="edit", file="a.py", diff="@@\n+new", usage={"input": 1})
    store.post("other", title="axb")

    def listed(**filters):
        return [row["id"] for row in at_once(store.queries.list_sessions(Filters(**filters), 10, (1e18, "\0"))).rows]

    assert [listed(words=(word,)) for word in ("%", "a_b", "\\", "'quoted'")] == [["s"]] * 4
    for typed in ("\0", "%s", "%(v0)s", "'); DROP TABLE sessions; --", "\ud800", "x" * 9000):
        for name in ("project", "model", "owner", "tag"):
            assert listed(**{name: {typed}}) == store.usage("day", **{name: {typed}})["rows"] == []
        assert listed(words=(typed,)) == store.found("axb", project={typed}) == []
    assert at_once(store.queries.changes(["s", "nobody"])) == {"s": (1, 1, 0)}
    with pytest.raises(NoSuchSession):
        store.run(store.queries.row("nobody"))


def test_the_front_page_has_each_family_in_its_group_and_order(store):
    began = store.now
    store.now += 100
    store.post("old", ts=began - 10**6, cwd="/srv/attic")
    for session, ts in (("busy", 2), ("busier", 1), ("busy", 50), ("busier", 40)):
        store.post(session, ts=began + ts, kind="edit", cwd="/srv/blog")
    store.post("asks", ts=began + 30, kind="wait", summary="may I?", cwd="/srv/shop")
    store.post("parent", ts=began + 3, kind="prompt", cwd="/srv/shop")
    store.post("child", ts=began + 20, kind="wait", summary="and I?", parent="parent")
    for session, ts in (("first", 5), ("second", 6)):
        store.send(*({"session": session, "ts": began + ts, "agent": "x", "kind": kind} for kind in ("edit", "idle")))

    def ids(families):
        return [family.root.row["id"] for family in families]

    page = store.run(store.queries.overview(Filters(), 1, 5))
    assert (ids(page.blocked), ids(page.working)) == (["parent", "asks"], ["busier", "busy"])
    assert (ids(page.done), page.done_ids, ids(page.earlier)) == (["second"], ["second", "first"], ["old"])
    assert list(page.projects.items()) == [("shop", 2), ("blog", 0), ("attic", 0)]
    assert [one.wait_event["summary"] for one in page.blocked[0].waiting] == ["and I?"]
    assert sum(page.blocked[0].events_per_minute) == 2
    page = store.run(store.queries.overview(Filters(project=frozenset({"attic"})), 5, 0))
    assert (page.blocked, page.blocked_elsewhere, page.earlier, page.has_more_earlier) == ([], 2, [], True)
    waits = [(one["session"], one["text"]) for one in at_once(store.queries.alerts()) if one["group"] == "blocked"]
    assert waits == [("parent", "and I?"), ("asks", "may I?")]
    assert [row["id"] for row in at_once(store.queries.live_rows())][:3] == ["busy", "busier", "asks"]


def test_a_search_goes_back_through_years_and_misses_nothing(store, monkeypatch):
    """With these small limits, a team's search takes each of its paths."""
    monkeypatch.setattr(search_stretches, "_EVENTS_READ", (3, 7))
    monkeypatch.setattr(search_stretches, "_SESSIONS_SO_FAR", (1,))
    monkeypatch.setattr(team_search, "MOST_SESSIONS_NAMED", 2)
    texts = ("red fox", "fox red", "red hen", "red")
    events = [(f"s{number % 5}", store.now - (number // 2) ** 2 * DAY // 4, texts[number % 4]) for number in range(90)]
    store.send(*({"session": one, "ts": ts, "detail": text, "cwd": f"/p{one[1]}"} for one, ts, text in events))

    def times_found(typed, limit, per_session=None, **filters):
        request, found = Search(parse_query(typed), Filters(**filters), limit, None, per_session), []
        while request:
            page = store.run(store.queries.search(request))
            found += [(hit.event["ts"], hit.session.id) for hit in page.hits]
            request = page.next and request._replace(cursor=page.next)
        return found

    for typed, phrase in (("red", "red"), ('"red fox"', "red fox"), ("he*", "hen")):
        wanted = [(ts, one) for one, ts, text in events if phrase in text]
        found = times_found(typed, 17)
        assert sorted(found) == sorted(wanted) and [ts for ts, _ in found] == [ts for ts, _ in wanted]
    for projects in ({"p1"}, {"p1", "p2"}, {"p0", "p1", "p2"}):
        since, until = events[70][1], events[10][1] if len(projects) != 2 else store.now + 1
        wanted = [(ts, one) for one, ts, text in events if "fox" in text and f"p{one[1]}" in projects]
        found = times_found("fox", 5, project=projects, since=since, until=until)
        assert sorted(found) == sorted(one for one in wanted if since <= one[0] < until)
    hens = [(ts, one) for one, ts, text in events if "hen" in text]
    assert times_found("hen", 2, per_session=2) == [hens[number + later] for number in range(5) for later in (0, 5)]
