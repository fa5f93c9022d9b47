"""Storing batches, on a real PostgreSQL."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from board.model.cleaning import BadEvent
from board.model.event import without
from board.model.event_ids import id_of_line
from board.model.jsontext import decode
from board.queries.search_syntax import parse_query
from board.team import senders, settings
from board.team.connecting import checked_address, connected
from board.team.database import Database
from board.team.intake import Intake
from board.team.rate_limit import TooFast
from board.team.roll_up import SPANS, SUMS, covering
from board.team.storing import store_batch
from board.team.words import pattern_of, tsquery_of
from tests.team.members import NOW, Member, update

YEAR = 365 * 86_400


def found(sql, typed):
    [[phrase, *_]] = parse_query(typed).texts
    query = """
        SELECT seq FROM events WHERE search_vector(words, session, ts) @@ %s::tsquery AND words LIKE %s
        ORDER BY session, seq
    """
    return [seq for (seq,) in sql.execute(query, [tsquery_of(phrase), pattern_of(phrase)])]


def totals(sql, dimension, column="input"):
    """By key. Every span must give the same."""
    query = f"SELECT key, sum({column}) FROM usage_totals WHERE (dimension, span) = (%s, %s) GROUP BY key"
    first, *others = (dict(sql.execute(query, [dimension, span]).fetchall()) for span in SPANS)
    assert others == [first] * len(others)
    return first


def assert_roll_up_is_exact(sql):
    sums = ", ".join(f"sum({name})" for name in SUMS)
    for span in SPANS:
        summed = f"""
            SELECT slot / {span} * {span}, coalesce(project, ''), count(*), {sums}
            FROM session_usage JOIN sessions ON key = session GROUP BY 1, 2
        """
        rolled = f"SELECT start, key, entries, {', '.join(SUMS)} FROM usage_totals WHERE (dimension, span) = (%s, %s)"
        assert sorted(sql.execute(rolled, ["project", span])) == sorted(sql.execute(summed))
    counted = "SELECT facet, count(*) FROM sessions, unnest(facets) AS facet WHERE facet !~ '^commit=' GROUP BY 1"
    assert sorted(sql.execute("SELECT name || '=' || value, sessions FROM facet_counts")) == sorted(
        sql.execute(counted)
    )
    [(from_requests,)] = sql.execute("SELECT coalesce(sum(input), 0) FROM requests")
    assert sum(totals(sql, "all").values()) == from_requests


def test_events_and_their_words_follow_revisions_as_at_home(sql, engine):
    ana = Member(sql, "ana", engine)
    engine.post(id="a", kind="command", summary="run", cmd="pytest test_cart.py")
    engine.post(id="b", summary="a draft of parseCart", usage={"input": 5, "model": "m"})
    engine.post(summary="no id")
    ana.forward()
    assert (found(sql, "draft"), found(sql, "cart"), found(sql, '"cart draft"')) == ([2], [1, 2], [])
    engine.post(id="a", detail="3 passed in Zürich")
    engine.post(id="b", summary="the final text", usage={"input": 7, "model": "m"})
    engine.post(id="c", summary="soon gone")
    engine.post(id="c", removed=True)
    ana.forward()
    assert [found(sql, word) for word in ("draft", "fin*", "zurich", "pytest", "gone")] == [[], [2], [1], [1], []]
    query = """
        SELECT events.seq, coalesce(revised, data)
        FROM events JOIN lines ON (lines.session, line) = (events.session, events.seq)
        WHERE words IS NOT NULL ORDER BY ts, 1
    """
    stored = [without({"seq": seq, **decode(data.encode())}, ["session"]) for seq, data in sql.execute(query)]
    assert stored == [without(event, ["session"]) for event in engine.events()]
    assert totals(sql, "model") == {"m": 7}


@pytest.mark.parametrize("lines_a_batch", [1, 5])
def test_a_line_revises_an_event_that_it_names_by_its_line_or_its_source_id(sql, lines_a_batch):
    ana = Member(sql, "ana")
    lines = [
        "first",
        {"id": id_of_line(1), "ts": NOW, "summary": "second", "facts": {"sourceId": "call-1"}},
        {"id": "call-1", "summary": "third"},
        {"id": "never seen", "summary": "it has no time"},
        None,
    ]
    for start in range(0, len(lines), lines_a_batch):
        ana.send(update("s", *lines[start : start + lines_a_batch], first_line=start + 1))
    assert [seq for (seq,) in sql.execute("SELECT seq FROM lines ORDER BY line")] == [1, 1, 1, None, None]
    assert [found(sql, word) for word in ("first", "second", "third", "time")] == [[], [], [1], []]


def test_repeats_gaps_new_generations_and_forgetting(sql):
    ana, ben = Member(sql, "ana"), Member(sql, "ben")
    first = update("s", "one", "two", requests=[(1, "m", NOW, 10, 3)], project="shop")
    assert [ana.send(first).counter, ana.send(first).counter, ana.send().counter, ben.send(first).counter] == [
        1,
        2,
        2,
        1,
    ]
    assert ana.send(update("s", "two", "three", first_line=2, project="shop")).receipts[0].held.lines == 3
    gaps = ana.send(update("s", "nine", first_line=9), update("t", "nine", first_line=9))
    assert [receipt.held and receipt.held.lines for receipt in gaps.receipts] == [3, None]
    assert [(held.session, held.lines) for held in ana.holdings().sessions] == [("s", 3)]
    assert totals(sql, "owner") == {"ana": 10, "ben": 10}

    ana.send(update("s", "scrubbed", generation="g2"))
    assert (found(sql, "three"), found(sql, "one"), totals(sql, "owner")) == ([], [1], {"ben": 10})
    ana.send({"session": "s", "isGone": True})
    assert (ana.holdings().sessions, found(sql, "scrubbed")) == ([], [])
    assert dict(sql.execute("SELECT owner, session_count FROM senders").fetchall()) == {"ana": 0, "ben": 1}


def test_holdings_come_in_pages(sql, monkeypatch):
    monkeypatch.setattr(senders, "HOLDINGS_A_PAGE", 2)
    ana = Member(sql, "ana")
    ana.send(*map(update, "cab"))
    first = ana.holdings()
    last = ana.holdings(first.next)
    assert ([held.session for held in first.sessions + last.sessions], last.next) == (["a", "b", "c"], None)


def test_the_roll_up_follows_new_prices_labels_and_waits(sql):
    ana = Member(sql, "ana")
    requests = [(1, "m", NOW - 86_400, 10, 3), (2, "n", NOW, 5, None)]
    ana.send(update("s", requests=requests, project="shop", waits=[[int(NOW), 1.5]], agentModel="m"))
    assert (totals(sql, "model", "unpriced"), totals(sql, "tag")) == ({"m": 0, "n": 5}, {"": 15})
    ana.send(update("s", project="till", countedTags=["a", "b"], waits=[[int(NOW), 2.25]], agentModel="n"))
    assert (totals(sql, "project"), totals(sql, "tag")) == ({"till": 15}, {"a": 15, "b": 15})
    assert totals(sql, "model", "waited_micros") == {"m": 0, "n": 2_250_000}
    later = {"checksum": "d", "follows": "c", "after": 1, "items": [[2, "n", NOW, 6, 0, 0, 0, 4, True]]}
    ana.send({"session": "s", "generation": "g1", "requests": later})
    assert [totals(sql, "all", name)[""] for name in ("requests", "nano_cost", "unpriced", "approximate")] == [
        2,
        7,
        0,
        6,
    ]
    assert_roll_up_is_exact(sql)


def test_a_period_is_covered_exactly_by_few_rows():
    chance = random.Random(1)
    for _ in range(200):
        since = chance.randrange(10**6) * 900
        until = since + chance.randrange(31 * 96) * 900
        rows = [(start, span) for span, first, end in covering(since, until) for start in range(first, end, span)]
        assert [start for start, _ in rows] + [until] == [since] + [start + span for start, span in rows]
        assert len(rows) < 55 and not any(start % span for start, span in rows)


def test_servers_that_get_the_same_batches_at_once_store_them_once(sql, database_url):
    members, together = [Member(sql, "ana"), Member(sql, "ben")], threading.Barrier(4)

    def serve(number):
        member, chance, counters = members[number % 2], random.Random(number), []
        with connected(checked_address(database_url)) as connection:
            for step in range(1, 7):
                requests = [(seq, "m", NOW - seq * 5000, 1, 1) for seq in range(1, step + 1)]
                names = chance.sample("abcde", 5)
                updates = [update(name, "x", first_line=step, requests=requests, project=f"p{step}") for name in names]
                together.wait(30)
                counters.append(store_batch(connection, member.token, member.batch(*updates), NOW).counter)
        return counters

    with ThreadPoolExecutor(4) as threads:
        counters = list(threads.map(serve, range(4)))
    assert sorted(counters[0] + counters[2]) == list(range(1, 13))
    assert (len(found(sql, "x")), totals(sql, "owner")) == (60, {"ana": 30, "ben": 30})
    assert_roll_up_is_exact(sql)


def test_extreme_values_cost_no_other_line_or_session(sql):
    ana = Member(sql, "ana")
    many_words = [{"path": f"/{n}", "diff": " ".join(f"w{n}x{i}" for i in range(6000))} for n in range(25)]
    reply = ana.send(
        update("nul", "a\0b", title="a\0b", project="\0", status="waiting", wait={"summary": "\0"}),
        update("surrogate", msgspec.Raw(b'{"ts": 1, "summary": "half \\ud83d of it"}')),
        update(
            "huge", {"ts": 1, "kind": "edit", "facts": {"files": many_words}}, {"ts": 1, "detail": "é_" + "ж" * 9000}
        ),
        update("phrase", {"ts": 1, "detail": "a " * 20_000 + "needle"}, project="𐐀" * 900, projectPath="/𐐀" * 9000),
        update("rich", requests=[(seq, "m", NOW, 10**12, 10**15) for seq in range(1, 10_001)], waits=[[2**53, 1e18]]),
        update("absurd", count=10**30),
        update("twice", "one"),
        update("twice", "two", first_line=2),
    )
    assert [receipt.held and receipt.held.lines for receipt in reply.receipts] == [1, 1, 2, 1, 0, None, 1, 2]
    assert (reply.counter, "count" in reply.receipts[5].refused) == (1, True)
    assert [found(sql, typed) for typed in ('"a b"', "half", "w0x1", "ж" * 1500, '"a needle"')] == [
        [1],
        [1],
        [1],
        [2],
        [1],
    ]
    assert totals(sql, "all", "nano_cost") == {"": 10**19}


def test_a_session_that_the_database_refuses_costs_no_other(sql):
    ana = Member(sql, "ana")
    sql.execute("ALTER TABLE sessions ADD CHECK (project <> 'bad')")
    reply = ana.send(update("a", "kept"), update("b", "lost", project="bad"), update("c", "kept"))
    assert [bool(receipt.refused) for receipt in reply.receipts] == [False, True, False]
    assert (reply.counter, found(sql, "kept"), found(sql, "lost")) == (1, [1, 1], [])


def test_a_clock_that_runs_ahead_pins_nothing_to_the_top(sql):
    ana, ben = Member(sql, "ana"), Member(sql, "ben")
    ahead = update("s", {"ts": NOW + 9 * YEAR, "summary": "x"}, lastActive=NOW + 9 * YEAR)
    ana.send(ahead)
    ben.send(update("s", {"ts": NOW + 60, "summary": "x"}, lastActive=NOW + 60), now=NOW + 60)
    ana.send(ahead, now=NOW + 120)
    query = "SELECT owner, last_active, ts FROM sessions JOIN events ON session = key ORDER BY 2 DESC"
    assert sql.execute(query).fetchall() == [("ben", NOW + 60, NOW + 60), ("ana", NOW, NOW)]


def test_another_server_hears_of_batches_and_of_silence(sql, database_url):
    ana = Member(sql, "ana")

    async def scenario():
        async with Database(database_url).opened() as one, Database(database_url).opened() as other:
            intake = Intake(one)
            with other.subscribe() as subscription:

                async def heard_of(*names):
                    heard = set()
                    while len(heard) < len(names):
                        heard |= await asyncio.wait_for(subscription.changes(), 60)
                    return heard == set(map(ana.id_of, names))

                try:
                    large = update("top", *["a long line of a first copy"] * 2000, status="ended")
                    await intake.store(ana.token, ana.batch(large, update("middle", parent="top", status="ended")))
                    assert await heard_of("top", "middle")
                    await intake.store(
                        ana.token, ana.batch(update("leaf", parent="middle"), update("o", status="ended"))
                    )
                    assert await heard_of("top", "middle", "leaf", "o")
                    with pytest.raises(BadEvent):
                        await intake.store(ana.token, b" " * 200_000)
                finally:
                    intake.close()
                sql.execute("UPDATE senders SET heard_at = now() - interval '31 seconds'")
                await one.run(senders.mark_silent)
                assert await heard_of("top", "middle", "leaf")
                assert await other.fetch("SELECT is_silent FROM senders") == [(True,)]
                await intake.store(ana.token, ana.batch())
                assert await heard_of("top", "middle", "leaf")
                assert await other.fetch("SELECT is_silent FROM senders") == [(False,)]

    asyncio.run(scenario())
    assert len(found(sql, "copy")) == 2000


def test_the_rate_limit_holds_across_servers_for_one_member_alone(sql, database_url):
    ana, ben = Member(sql, "ana"), Member(sql, "ben")
    settings.set_rate_limit(sql, 1, None)

    async def scenario():
        async with Database(database_url).opened() as one, Database(database_url).opened() as other:
            await Intake(one).store(ana.token, ana.batch())
            await Intake(one).holdings(ana.token, ana.home, "")
            with pytest.raises(TooFast) as refusal:
                await Intake(other).store(ana.token, ana.batch())
            assert 1 <= refusal.value.seconds <= 60
            await Intake(other).store(ben.token, ben.batch())
            sql.execute("UPDATE allowances SET batches_until = batches_until - interval '1 minute'")
            await Intake(other).store(ana.token, ana.batch())

            settings.set_rate_limit(sql, 1000, 1)
            with pytest.raises(TooFast):
                for _ in range(20):
                    await Intake(one).store(ben.token, ben.batch(update("s", {"ts": 1, "detail": "x " * 40_000})))

    asyncio.run(scenario())
