"""What only a team's queries meet: several members, a silent sender, and a wrong clock."""

import random
from collections import Counter, defaultdict
from zoneinfo import ZoneInfo

import pytest

from board.queries.interface import Filters, NotFound, Search
from board.queries.search_syntax import parse_query
from board.team import senders
from tests.inprocess import Engine
from tests.team.members import NOW, Member, update

MODELS = ("claude-sonnet-4-5", "gpt-5", "claude-opus-99-0", "unheard-of")


def figures(totals):
    """Costs are in billionths of a dollar, whose sums are exact."""
    counts = {name: value for name, value in totals.items() if name not in ("key", "cost")}
    return Counter(counts | {"cost": round((totals["cost"] or 0) * 1e9)})


def test_usage_equals_the_sum_of_the_members_own(team, sql, tmp_path, request):
    chance, members = random.Random(2), []
    for name, share in (("ana", "all"), ("bo", "numbers"), ("cy", "all")):
        engine = Engine(tmp_path / name)
        request.addfinalizer(engine.close)
        members.append(Member(sql, name, engine, share=share))
        for number in range(40):
            session, ts = f"s{number % 6}", NOW - chance.uniform(0, 20 * 86400)
            usage = {"input": chance.randrange(10**5), "cacheRead": number, "model": chance.choice(MODELS)}
            engine.post(session, id=f"e{number}", ts=ts, cwd=f"/srv/{chance.choice('abc')}", usage=usage)
            if number % 15 == 0:
                members[-1].forward()
        engine.post("s1", id="e1", usage={"input": 7, "model": "gpt-5"})
        engine.registry.delete("s0")
        members[-1].forward()
    for period in ({}, {"since": NOW - 10**6 - 0.5, "until": NOW - 12345, "zone": ZoneInfo("Asia/Kolkata")}):
        for by in ("owner", "project", "model", "day"):
            own = defaultdict(Counter)
            for member in members:
                for row in member.engine.usage(by, **period)["rows"]:
                    own[member.name if by == "owner" else row["key"]] += figures(row)
            usage = team.ask("usage", by, Filters(**period))
            assert len(own) >= 3 and {row["key"]: figures(row) for row in usage["rows"]} == own
            assert figures(usage["total"]) == sum(own.values(), Counter())
    assert team.ask("usage", "model", Filters(owner=frozenset({"bo"}))) == members[1].engine.usage("model")
    assert team.ask("filter_values", 9)["owner"] == ["ana", "bo", "cy"]
    chosen = [Filters(owner=frozenset({"bo"})), Filters(owner=frozenset({"bo", "cy"})), Filters(words=("ana",))]
    assert [team.ask("list_sessions", filters, 1).total for filters in chosen] == [5, 10, 5]


def test_a_silent_senders_live_rows_are_quiet_in_filters_and_groups(team, sql):
    ana, bo = Member(sql, "ana"), Member(sql, "bo")
    waits = {"status": "waiting", "waitingFor": "may I?", "requests": [(1, "m", NOW - 1, 5, 5)]}
    for member in (ana, bo):
        member.send(
            update("root", status="working", group="blocked"), update("sub", parent="root", root="root", **waits)
        )

    def owners(*statuses):
        return sorted(row["owner"] for row in team.ask("list_sessions", Filters(status=frozenset(statuses)), 9).rows)

    async def fall_silent():
        with team.queries.subscribe(ana.id_of("root")) as subscription:
            sql.execute("UPDATE senders SET heard_at = now() - interval '1 minute' WHERE owner = 'ana'")
            senders.mark_silent(sql)
            return await subscription.changes()

    assert (owners("waiting"), owners("quiet"), team.ask("counts", None).waiting) == (["ana", "bo"], [], 2)
    assert team.portal.call(fall_silent) == {ana.id_of("root")}
    assert (owners("waiting"), owners("quiet", "working")) == (["bo"], ["ana", "ana", "bo"])
    assert [row["key"] for row in team.ask("usage", "owner", Filters(status=frozenset({"quiet"})))["rows"]] == ["ana"]
    page = team.ask("overview", Filters(), 9, 9)
    shown = [(one.root.row["owner"], one.root.row["status"], len(one.waiting)) for one in page.blocked + page.earlier]
    assert shown == [("bo", "working", 1), ("ana", "quiet", 0)]
    assert [alert["session"] for alert in team.ask("alerts")] == [bo.id_of("root")]
    assert ({row["owner"] for row in team.ask("live_rows")}, team.ask("counts", None).waiting) == ({"bo"}, 1)
    ana.send()
    assert owners("quiet") == []


def test_one_members_wrong_clock_or_huge_figures_cost_no_other(team, sql):
    last = 32_503_680_000
    requests = [(1, "m", 0, 10**12, 10**15), (2, "m", last, 10**12, 10**15)]
    late = {"ts": last, "kind": "message", "summary": "walrus"}
    times = {"last": last, "lastActive": last, "waits": [[2**53, 1e18]], "eventsPerMinute": [2**53] * 20}
    Member(sql, "ana").send(update("s", late, requests=requests, **times), now=NOW - 60)
    Member(sql, "bo").send(update("s", "walrus", requests=[(1, "m", NOW, 1, 1)]))
    assert [row["owner"] for row in team.ask("list_sessions", Filters(), 9).rows] == ["bo", "ana"]
    hits = team.ask("search", Search(parse_query("walrus"), Filters(), 9)).hits
    assert [hit.session.label for hit in hits] == ["bo · Nell", "ana · Nell"]
    days = team.ask("usage_breakdown", "day", Filters(zone=ZoneInfo("America/Lima")), None, 9, 3).groups
    assert [day.key for day in days] == ["2999-12-31", "2027-01-15", "1969-12-31"]
    assert len(team.ask("overview", Filters(), 9, 9).earlier) == 2


def test_a_team_says_that_it_knows_nothing_of_its_members_machines(team):
    assert [team.ask(question) for question in ("limits", "budgets", "crossings")] == [[], [], []]
    with pytest.raises(NotFound, match="ask the board of the machine"):
        team.ask("file_activity", "/srv/shop/cart.py", 5)
