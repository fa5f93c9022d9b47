"""What only a team's board must get right about one family: its cache, and sessions of which it has only a part."""

import pytest

from board.queries.interface import START_CURSOR, Filters, WindowRequest
from board.team import logs, report
from board.web.pages import report_words
from board.web.pages.report_markdown import report_markdown
from tests.engine.test_building import varied_events
from tests.queries.test_report import DAY, IDLE, PASSING, TODAY, asks, commits, edits, entries, says, spends, tell
from tests.stores import opened_team
from tests.team.members import NOW, Member, update


def report_at(team, since=TODAY, until=TODAY + DAY, by="owner", **filters):
    return team.ask("report", by, Filters(since=since, until=until, **filters)).report


def told(team, session_id):
    return [event["summary"] for event in team.ask("events", session_id, 10).events]


def test_a_fold_with_hardly_any_text_in_memory_equals_the_homes(team, sql, engine, monkeypatch):
    for name, size in {"_TAIL_BYTES": 0, "_PAGE_BYTES": 1000, "_READ_AHEAD_BYTES": 0, "_EVENTS_A_SCAN": 3}.items():
        monkeypatch.setattr(logs, name, size)
    ana, events = Member(sql, "ana", engine), list(varied_events(150))
    session_id = ana.id_of("s")
    events[:0] = [{"session": "s", "id": f"t{ts}", "ts": ts, "kind": "prompt", "title": f"T{ts}"} for ts in (5, 6, 7)]
    events += [{"session": "s", "id": f"t{ts}", "removed": True} for ts in (5, 7)]
    events += [{"session": "s", "id": "progress", "ts": 3, "summary": f"step {step}"} for step in range(12)]
    for start in range(0, len(events), 40):
        engine.send(*events[start : start + 40])
        ana.forward()
        assert team.portal.call(team.queries._readers.open, session_id).state == engine.registry.get("s").state
    assert engine.row()["title"] == "T6"
    assert [event | {"session": "s"} for event in team.ask("events", session_id, 1000).events] == engine.events()


def test_servers_agree_after_new_lines_a_scrub_and_a_restored_backup(team, sql, database_url):
    ana = Member(sql, "ana")
    session_id = ana.id_of("s")
    ana.send(update("s", "one", "secret"))
    cursor = team.ask("end_cursor", session_id)
    ana.send(update("s", "three", first_line=3))
    with opened_team(database_url) as other:
        [line] = other.ask("stored_after", session_id, cursor, 10)
    assert (line.event["summary"], line.cursor) == ("three", team.ask("end_cursor", session_id))

    ana.send(update("s", "one", "[masked]", "three", generation="g2"))
    assert told(team, session_id) == ["one", "[masked]", "three"]
    assert team.ask("stored_after", session_id, cursor, 10) is None
    sql.execute("DELETE FROM lines WHERE line > 1; UPDATE holdings SET lines = 1")
    assert told(team, session_id) == ["one"]


def test_the_cache_stays_within_its_limits(sql, database_url, monkeypatch):
    monkeypatch.setattr(logs, "FOLDED_BYTES", 40_000)
    monkeypatch.setattr(logs, "TEXT_BYTES", 5000)
    ana, names = Member(sql, "ana"), [f"s{number}" for number in range(8)]
    ana.send(*(update(name, *[name] * 10) for name in names))
    with opened_team(database_url) as team:
        assert [told(team, ana.id_of(name)) for name in names * 2] == [[name] * 10 for name in names * 2]
        cache = team.queries._readers._logs
    assert 0 < cache._logs.size <= 40_000 and 0 < cache._tails.size <= 5000


def test_a_report_folds_only_so_much_and_still_counts_every_cost(team, sql, monkeypatch):
    monkeypatch.setattr(report, "MAX_LINES", 3)
    monkeypatch.setattr(report, "_FAMILIES_AT_ONCE", 2)
    ana, bo = Member(sql, "ana"), Member(sql, "bo")
    for age, (member, name, lines) in enumerate([(ana, "a", 9), (bo, "long", 4), (ana, "b", 2), (ana, "c", 2)]):
        member.send(update(name, *["Done"] * lines, requests=[(1, "m", NOW, 1, 10**9)], last=NOW, lastActive=NOW - age))
    bo.send(
        update(
            "orphan",
            "Done",
            requests=[(1, "m", NOW, 1, 10**9)],
            last=NOW,
            parent="absent",
            root="absent",
            lastActive=NOW - 9,
        )
    )
    groups = {one["key"]: (len(one["sessions"]), one["more"], one["cost"]) for one in report_at(team)["groups"]}
    assert groups == {"ana": (2, 1, 3), "bo": (1, 1, 2)}
    assert entries(report_at(team, owner=frozenset({"bo"}))).keys() == {bo.id_of("long"), bo.id_of("orphan")}


def test_a_session_that_shares_only_numbers_claims_nothing_that_was_withheld(team, sql, engine):
    work = [asks("Fix the cart"), edits("cart.py"), PASSING, commits("abc1234", "Fix"), spends(2), says("Done."), IDLE]
    tell(engine, "s", TODAY + 60, *work, task="SHOP-1", name="Nell")
    ana = Member(sql, "ana", engine, share="numbers")
    ana.forward()

    whole = report_at(team)
    [entry], [earlier] = entries(whole).values(), entries(report_at(team, until=TODAY + 200)).values()
    assert report_words.facts(entry) == ["done", "tests passed", "1 file", "$2.00", "only numbers shared"]
    assert report_words.facts(earlier) == ["in progress", "only numbers shared"]
    assert (entry["ticket"], entry["prompts"], entry["worked"], entry["followUp"]) == ("SHOP-1", 1, 360, [])
    assert report_markdown(whole, None, is_complete=True).endswith(
        "- **Nell** · ana · done · tests passed · 1 file · $2.00 · only numbers shared\n"
    )
    review = team.ask("review", ana.id_of("s"))
    assert (review.incomplete, review.first_prompt, review.answer, review.git.edits) == (
        "numbersOnly",
        None,
        None,
        None,
    )
    assert (review.family.tests.result, review.family.changes.files) == ("passed", 1)


@pytest.mark.parametrize("arrived", [0, 1])
def test_a_session_that_is_still_being_copied_is_shown_as_its_home_tells_it(team, sql, arrived):
    ana, lines = Member(sql, "ana"), [{"ts": NOW - 9, "kind": "error", "summary": "It broke"}][:arrived]
    update_so_far = update("s", *lines, outcome="done", tests="passed", started=NOW - 9, last=NOW, title="Fix it")
    update_so_far["summary"] |= {"share": "all", "lines": 50}
    ana.send(update_so_far)
    [entry] = entries(report_at(team)).values()
    assert (entry["headline"], entry["followUp"]) == ("Fix it", [])
    assert report_words.facts(entry) == ["done", "tests passed", "still being copied"]
    assert team.ask("review", ana.id_of("s")).incomplete == "stillCopying"
    assert team.ask("window", ana.id_of("s"), WindowRequest()).counts["all"] == arrived
    assert len(team.ask("stored_after", ana.id_of("s"), START_CURSOR, 9)) == arrived
