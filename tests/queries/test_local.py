"""The local queries: which wait for a log, that answers are plain data, and what they say of a family."""

import datetime
import typing

import pytest

from board.queries.interface import Filters, NoSuchSession, Queries, Search, WindowRequest
from board.queries.local.queries import LocalQueries
from board.queries.results.families import Member
from board.queries.results.review import Lane
from board.queries.results.rows import Row
from board.queries.results.search import Hit
from board.queries.results.usage import UsageShare
from board.queries.search_syntax import parse_query
from board.store.log import SessionLog
from tests.inprocess import at_once
from tests.support import json_lines

LONG = 3000


async def exported_lines(queries):
    return b"".join([chunk async for chunk in await queries.export("parent", "jsonl")]).count(b"\n")


async def field(answer, read):
    return read(await answer)


@pytest.fixture
def behind(engine, monkeypatch):
    """A waiting subagent, to whose log another program has appended more than the event loop may read."""
    engine.post("parent", kind="prompt")
    engine.post(parent="parent", kind="wait", summary="may I?", cmd="ls")
    engine.checkpoint()
    with engine.log().open("a") as log:
        log.write(json_lines(*[{"ts": engine.now, "kind": "edit", "file": "a.py", "detail": "word " * 30}] * LONG))
    engine.loader.notice(engine.registry.get("s"))
    monkeypatch.setattr(SessionLog, "catch_up", lambda *_: pytest.fail("a long log was read on the event loop"))
    return engine


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        (lambda queries: field(queries.events("s", 1), lambda page: page.total), LONG + 1),
        (lambda queries: field(queries.event("s", LONG), lambda event: event["file"]), "a.py"),
        (lambda queries: field(queries.window("s", WindowRequest()), lambda window: window.counts["edits"]), LONG),
        (lambda queries: field(queries.end_cursor("s"), lambda cursor: cursor.split("-")[0]), str(LONG + 1)),
        (lambda queries: field(queries.stored_after("s", "0-0", 5), len), 5),
        (lambda queries: field(queries.review("parent"), lambda review: review.files[0].edits), LONG),
        (lambda queries: field(queries.file_edits("parent", "a.py"), lambda found: found.older), LONG - 20),
        (exported_lines, LONG + 4),
    ],
)
def test_a_query_of_a_timeline_waits_for_the_worker(behind, ask, expected):
    assert behind.run(ask(behind.queries)) == expected


def test_listings_do_not_wait_for_a_log(behind):
    [family] = behind.run(behind.queries.overview(Filters(), 10, 10)).blocked
    assert family.waiting[0].wait_event == {"summary": "may I?"}
    assert behind.rows()["s"]["count"] == at_once(behind.queries.row("s"))["count"] == 1
    assert len(at_once(behind.queries.alerts())) == 1
    assert behind.usage("session")["rows"] == []


def test_the_local_queries_answer_every_question_of_the_interface():
    assert [name for name in vars(Queries) if not name.startswith("_") and name not in vars(LocalQueries)] == []


def types_in(value):
    yield type(value)
    if isinstance(value, dict):
        value = list(value.items())
    for part in value if isinstance(value, list | tuple | set) else ():
        yield from types_in(part)


def test_answers_hold_only_plain_data(engine):
    engine.post(kind="prompt", detail="walrus", model="m", usage={"input": 1})
    engine.post("sub", parent="s", kind="edit", file="a.py")
    engine.post("sub", kind="wait")
    queries = engine.queries
    answers = [
        engine.run(question)
        for question in (
            queries.overview(Filters(), 10, 10),
            queries.review("s"),
            queries.window("s", WindowRequest()),
            queries.file_edits("s", "a.py"),
            queries.search(Search(parse_query("walrus"), Filters(), 10)),
            queries.usage_breakdown("session", Filters(), None, 10, 3),
        )
    ]
    builtin = {str, int, float, bool, type(None), list, tuple, set, dict, datetime.date}
    found = set(types_in(answers)) - builtin
    assert {Member, Lane, Hit, UsageShare} <= found
    assert {
        kind
        for kind in found
        if not (issubclass(kind, tuple) and "queries" in kind.__module__ and "local" not in kind.__module__)
    } == set()
    assert answers[0].blocked[0].root.row.keys() == typing.get_type_hints(Row).keys()
    with pytest.raises(NoSuchSession):
        engine.run(queries.review("nobody"))


@pytest.mark.parametrize(
    ("last", "silence", "status", "activity"),
    [
        ({"kind": "idle"}, 0, "done", ("message", "the answer")),
        ({"kind": "error", "summary": "broke"}, 0, "failed", ("error", "broke")),
        ({"kind": "idle", "facts": {"outcome": "interrupted"}}, 0, "interrupted", ("message", "the answer")),
        ({"kind": "edit", "summary": "editing"}, 1000, "quiet", ("edit", "editing")),
        ({"summary": "building", "running": True}, 0, "working", ("running", "building")),
    ],
)
def test_how_a_session_left_off(engine, last, silence, status, activity):
    engine.post(kind="prompt")
    engine.post(kind="message", summary="the answer")
    engine.post(**last)
    engine.now += silence
    root = engine.run(engine.queries.review("s")).family.root
    assert (root.detailed_status, root.activity) == (status, activity)


def test_a_familys_verdict_and_changed_files_include_its_subagents(engine):
    def family():
        engine.now += 1
        return engine.run(engine.queries.review("s")).family

    engine.post(kind="prompt")
    assert family().tests is None
    engine.post(kind="edit", file="a.py", diff="@@\n+new")
    assert family().tests.result == "none"
    for ok, result in ((None, "unknown"), (False, "failed"), (True, "passed")):
        engine.post(kind="test", ok=ok)
        assert family().tests.result == result
    engine.post("sub", parent="s", kind="edit", file="a.py", diff="@@\n-old")
    assert (family().tests.result, family().tests.suites[0].seq, family().changes) == ("stale", 5, (1, 1, 1))


def test_words_match_a_session_alone_in_a_listing_and_its_whole_family_on_the_board(store, monkeypatch):
    monkeypatch.setattr("board.team.overview._FEW_MATCHES", 0)  # a team then tests each family, as for many matches
    store.post(kind="prompt", title="Cart", branch="rounding")
    store.post("sub", parent="s", name="Explore")
    store.post("other", kind="wait")

    def found(*words):
        listing = at_once(store.queries.list_sessions(Filters(words=words), 10))
        overview = store.run(store.queries.overview(Filters(words=words), 10, 10))
        assert overview.blocked_elsewhere == 1
        return [row["id"] for row in listing.rows], [family.root.row["id"] for family in overview.working]

    assert found("cart", "round") == (["s"], ["s"])
    assert found("explore") == (["sub"], ["s"])
    assert found("cart", "explore") == ([], [])
