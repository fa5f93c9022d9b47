"""How a turn ended: in rows, in the filter and in alerts."""

import os
import subprocess

import pytest

from board.client.processes import pid_namespace
from board.queries.interface import Filters
from tests.inprocess import RESTARTS, at_once

STEPS = {
    "esc": {"kind": "idle", "facts": {"outcome": "interrupted"}},
    "unsure": {"kind": "idle", "facts": {"outcome": "unfinished"}},
    "killed": {"kind": "end", "id": "gone-1", "summary": "Its process is gone", "facts": {"outcome": "died"}},
    "gone": {
        "kind": "end",
        "id": "gone-1",
        "summary": "Its process is gone",
    },  # at rest, or stored by an earlier release
    "closed": {"kind": "end", "id": "end-5f", "summary": "Session ended"},
    "exit-3": {"kind": "end", "facts": {"outcome": "failed"}},
    "bad-end": {"kind": "end", "ok": False},
    "bad-report": {"kind": "report", "ok": False},
    "usage": {"kind": "usage", "usage": {"input": 1}},
}
STORIES = {
    "session": None,
    "session idle": None,
    "session closed": None,
    "session gone": None,
    "prompt edit": None,
    "prompt wait": None,
    "prompt wait end": None,
    "prompt idle prompt": None,
    "prompt edit unsure closed": None,
    "prompt message closed": None,
    "prompt edit session": None,
    "prompt edit session gone": None,
    "prompt edit session closed": None,
    "report": "done",
    "prompt edit end": "done",
    "prompt message idle usage gone": "done",
    "prompt idle closed session closed": "done",
    "error prompt idle": "done",
    "prompt esc prompt idle": "done",
    "prompt error report": "done",
    "edit killed session prompt idle": "done",
    "edit bad-report prompt idle": "done",
    "edit bad-end": "failed",
    "edit bad-report idle": "failed",
    "prompt error": "failed",
    "prompt error idle": "failed",
    "prompt error closed": "failed",
    "prompt error end": "failed",
    "prompt error gone": "failed",
    "prompt idle exit-3": "failed",
    "prompt esc": "interrupted",
    "prompt esc idle end": "interrupted",
    "prompt wait closed": "interrupted",
    "prompt command closed": "interrupted",
    "prompt killed": "died",
    "prompt wait killed session": "died",
    "prompt command gone": "died",
    "prompt command gone session closed": "died",
}


def tell(engine, session, story, **fields):
    for step in story.split():
        engine.now += 1
        engine.post(session, **fields, **STEPS.get(step, {"kind": step}))


def outcomes(engine):
    return {session: row["outcome"] for session, row in engine.rows().items()}


def alerts(engine):
    return {alert["session"]: (alert["outcome"], alert["at"]) for alert in at_once(engine.queries.alerts())}


def test_each_story_has_its_outcome_whatever_the_clock_and_after_any_restart(engine):
    for story in STORIES:
        tell(engine, story, story)
    assert outcomes(engine) == STORIES
    engine.now += 3600
    for how in RESTARTS:
        assert outcomes(engine.restart(how)) == STORIES
    listed = at_once(engine.queries.list_sessions(Filters(outcome=frozenset({"died", "failed"})), 100)).rows
    assert {row["id"] for row in listed} == {story for story in STORIES if STORIES[story] in ("died", "failed")}


def test_late_and_removed_events_correct_the_outcome(engine):
    tell(engine, "s", "prompt killed")
    engine.post(id="late", kind="idle", ts=engine.now - 0.5)
    assert engine.row()["outcome"] == "done"
    engine.post(id="late", removed=True)
    assert engine.row()["outcome"] == "died"


def test_a_session_has_no_outcome_while_its_subagent_works(engine):
    tell(engine, "s", "prompt idle")
    tell(engine, "child", "edit", parent="s")
    assert engine.row()["outcome"] is None
    tell(engine, "child", "error")
    assert outcomes(engine) == {"s": "done", "child": "failed"}


def test_a_death_is_announced_when_it_happens_and_not_again_on_resuming(engine):
    engine.post(kind="wait", summary="wants to run ls", source="cli")
    engine.now += 600
    tell(engine, "s", "killed")
    assert alerts(engine) == {"s": ("died", engine.now)}
    [family] = engine.run(engine.queries.overview(Filters(), 9, 9)).done
    assert (family.root.detailed_status, family.root.activity.summary) == ("died", "Its process is gone")
    tell(engine, "s", "session")
    assert alerts(engine) == {}


def run_event(engine, **fields):
    facts = fields.pop("facts", {}) | {"standIn": {"since": engine.now - 100}}
    engine.post("run", source="run", agent="a", **fields, facts=facts)


@pytest.mark.parametrize(
    ("stories", "facts", "expected"),
    [
        ({"own": "report"}, {"outcome": "failed", "exitCode": 3}, {"own": "failed"}),
        ({"own": "error"}, {"outcome": "done", "exitCode": 0}, {"own": "failed"}),
        ({"own": "edit"}, {"outcome": "died"}, {"own": "died"}),
        ({"own": "report"}, {"outcome": "died"}, {"own": "done"}),
        ({"own": "report"}, {"outcome": "failed", "exitCode": 143}, {"own": "done"}),
        ({"a": "report", "b": "report"}, {"outcome": "failed"}, {"a": "done", "b": "done", "run": "failed"}),
    ],
)
def test_the_exit_of_a_command_that_reported_sessions(engine, stories, facts, expected):
    for session, story in stories.items():
        tell(engine, session, story, agent="a")
    run_event(engine, kind="end", facts=facts)
    assert outcomes(engine) == expected


@pytest.mark.parametrize(("is_alive", "expected"), [(False, {"run": "died"}), (True, {})])
def test_a_silent_run_died_only_if_its_command_is_gone(engine, is_alive, expected):
    with subprocess.Popen(["true"]) as finished:
        process = {"pid": os.getpid() if is_alive else finished.pid, "seen": engine.now, "namespace": pid_namespace()}
    run_event(engine, kind="command", summary="make", running=True, facts={"process": process})
    engine.now += 61
    engine.ingest.placeholder_rows.expire()
    assert outcomes(engine) == expected
