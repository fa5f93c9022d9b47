from board.queries.interface import Filters
from board.queries.local.attention import UNSEEN_FOR


def groups(engine):
    overview = engine.run(engine.queries.overview(Filters(), 100, 0))
    return {family.root.row["id"]: family.group for family in (*overview.blocked, *overview.working, *overview.done)}


def keys(engine):
    return [alert["key"] for alert in engine.run(engine.queries.alerts())]


def test_imported_history_counts_as_seen_but_what_finished_while_the_board_was_down_does_not(engine):
    engine.post("before", kind="report", ts=engine.now - 10)
    engine.post("asked long ago", kind="wait", ts=engine.now - 10**6)
    assert keys(engine) == []
    engine.now += 5000
    engine.restart().post("meanwhile", kind="report", ts=engine.now - 2000)
    assert groups(engine) == {"meanwhile": "done"}
    engine.now += UNSEEN_FOR
    assert groups(engine) == {}


def test_what_the_person_was_there_for_counts_as_seen(engine):
    engine.post("opened", kind="session")
    for session, last in {"stopped": {"kind": "idle", "facts": {"outcome": "interrupted"}}, "closed": {}}.items():
        engine.post(session, kind="prompt", source="claude")
        engine.post(session, **{"kind": "end"} | last)
    engine.post("headless", kind="prompt", source="claude", agent="x")
    engine.post("headless", kind="end")
    assert groups(engine) == {"headless": "done"}


def test_one_finish_has_one_key_and_the_next_another(engine):
    told = []
    for kinds in (["edit", "report"], ["idle"], ["end"], ["edit", "idle"], ["prompt", "idle"]):
        engine.send(*({"session": "s", "agent": "x", "kind": kind} for kind in kinds))
        told += keys(engine)
    assert [told.index(key) for key in told] == [0, 0, 0, 3, 4]


def test_background_work_and_subagents_hold_back_the_one_alert(engine):
    engine.post(kind="prompt")
    engine.post(kind="idle", facts={"background": 1})
    assert keys(engine) == []
    engine.post("sub", parent="s", agent="x")
    engine.post(kind="idle")
    assert keys(engine) == []
    engine.post("sub", kind="idle")
    assert len(keys(engine)) == 1


def test_orphans_and_loops_of_parents_still_get_a_row(engine):
    engine.post("orphan", parent="nobody")
    engine.post("a", parent="b")
    engine.post("b", parent="a", kind="wait")
    assert groups(engine) == {"orphan": "working", "a": "blocked"}
