from board.queries.interface import Filters
from board.queries.overview import UNSEEN_FOR


def groups(engine):
    overview = engine.run(engine.queries.overview(Filters(), 100, 0))
    return {family.root.row["id"]: family.group for family in (*overview.blocked, *overview.working, *overview.done)}


def keys(engine):
    return [alert["key"] for alert in engine.run(engine.queries.alerts())]


def test_imported_history_counts_as_seen_but_what_finished_while_the_board_was_down_does_not(store):
    store.post("before", kind="report", ts=store.now - 10)
    store.post("asked long ago", kind="wait", ts=store.now - 10**6)
    assert keys(store) == []
    store.now += 5000
    store.restart().post("meanwhile", kind="report", ts=store.now - 2000)
    assert groups(store) == {"meanwhile": "done"}
    store.now += UNSEEN_FOR
    assert groups(store) == {}


def test_what_the_person_was_there_for_counts_as_seen(engine):
    engine.post("opened", kind="session")
    for session, last in {"stopped": {"kind": "idle", "facts": {"outcome": "interrupted"}}, "closed": {}}.items():
        engine.post(session, kind="prompt", source="claude")
        engine.post(session, **{"kind": "end"} | last)
    engine.post("headless", kind="prompt", source="claude", agent="x")
    engine.post("headless", kind="end")
    assert groups(engine) == {"headless": "done"}


def test_one_finish_has_one_key_and_the_next_another(store):
    told = []
    for kinds in (["edit", "report"], ["idle"], ["end"], ["edit", "idle"], ["prompt", "idle"]):
        store.send(*({"session": "s", "agent": "x", "kind": kind} for kind in kinds))
        told += keys(store)
    assert [told.index(key) for key in told] == [0, 0, 0, 3, 4]


def test_background_work_and_subagents_hold_back_the_one_alert(store):
    store.post(kind="prompt")
    store.post(kind="idle", facts={"background": 1})
    assert keys(store) == []
    store.post("sub", parent="s", agent="x")
    store.post(kind="idle")
    assert keys(store) == []
    store.post("sub", kind="idle")
    assert len(keys(store)) == 1


def test_orphans_and_loops_of_parents_still_get_a_row(store):
    store.post("orphan", parent="nobody")
    store.post("a", parent="b")
    store.post("b", parent="a", kind="wait")
    assert groups(store) == {"orphan": "working", "a": "blocked"}
