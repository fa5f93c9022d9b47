import json

import pytest

from board.engine import session as session_module
from board.model.identity import chip
from tests.inprocess import RESTARTS
from tests.support import json_lines

TASK = "45-fix-cart.md"
OLD_LINE = {"ts": 1, "session": "sess-0123456789", "kind": "report", "summary": f"Piper's report on {TASK}"}
SESSION = OLD_LINE["session"]


def shown(engine):
    row = engine.row(SESSION)
    return row["label"], row["chip"]


def assert_shown_across_restarts(engine, label, chip=None):
    assert shown(engine) == (label, chip)
    for how in RESTARTS:
        assert shown(engine.restart(how)) == (label, chip)


@pytest.mark.parametrize(
    ("events", "label", "chip"),
    [
        ([{"agent": "45-a", "name": "Nell", "task": TASK, "model": "claude-opus-4-8"}], "Nell · #45", "opus-4-8"),
        ([{"agent": "review-45", "task": TASK}], "Review · #45", None),
        ([{"agent": "review-45", "name": "Piper", "task": TASK}], "Piper · #45", None),
        ([{"agent": "45-a", "task": TASK}], "Agent · #45", None),
        ([{"agent": "45-a"}], "Agent", None),
        ([{"agent": "reviewer"}], "Agent", None),
        ([{"name": "Nell"}], "Nell", None),
        ([{"agent": "a", "task": "#007"}], "Agent · #007", None),
        ([{"agent": "a", "task": "07_docs"}], "Agent · #07", None),
        ([{"agent": "a", "task": 45}], "Agent · #45", None),
        ([{"agent": "a", "task": "45.md"}], "Agent", None),
        ([{"agent": "a", "task": "2fa-login"}], "Agent", None),
        ([{"agent": "a", "task": "٤٥-x"}], "Agent", None),
        ([{}], "You · sess-012", None),
        ([{"agent": "", "name": None, "task": TASK, "model": "openai/gpt-5.5"}], "You · sess-012", "gpt-5.5"),
        ([{"summary": "Nell is working on 45"}], "You · sess-012", None),
        ([{"origin": "unknown", "model": "claude-opus-4-8"}], "Session · sess-012", "opus-4-8"),
        ([{"origin": "unknown"}, {}], "Session · sess-012", None),
        ([{"origin": "unknown", "running": True}, {}], "Session · sess-012", None),
        ([{"origin": "unknown", "model": "m"}, {"origin": "person"}], "You · sess-012", "m"),
        ([{"origin": "unknown", "task": TASK, "model": "m"}, {"agent": "a"}], "Agent · #45", "m"),
        ([{"model": "m"}, {"parent": "other"}, {"origin": "person"}], "Session · sess-012", "m"),
        ([{"parent": "other"}], "Session · sess-012", None),
        ([{}, {"agent": "a", "name": "Reed"}, {}], "Reed", None),
        ([{}, {"origin": "unknown"}], "You · sess-012", None),
        ([{"name": "Nell", "model": "m"}, {"origin": "person"}], "Nell", "m"),
        ([{"name": "Nell", "model": "m", "running": True}, {}], "Nell", "m"),
        ([{}, {"name": "Nell", "model": "m", "running": True}], "You · sess-012", None),
        ([{"id": "a", "name": "N", "model": "m"}, {"model": "n"}, {"id": "a", "name": "N", "model": "m"}], "N", "n"),
    ],
)
def test_label_and_chip_of_posted_events(engine, events, label, chip):
    for event in events:
        engine.post(SESSION, **event)
    assert_shown_across_restarts(engine, label, chip)
    assert engine.sidecar(SESSION).exists() == (not label.startswith("Session"))


def who(agent=None, name=None, model=None, task=None):
    return json.dumps({"agentId": agent, "name": name, "model": model, "task": task})


@pytest.mark.parametrize(
    ("sidecar", "label"),
    [
        (None, "Session · sess-012"),
        ("", "Session · sess-012"),
        ('{"agentId": "45', "Session · sess-012"),
        ("{}", "Session · sess-012"),
        ("null", "Session · sess-012"),
        ('{"agentId": null}', "Session · sess-012"),
        (who()[:-1] + ', "more": 1}', "Session · sess-012"),
        (who(agent=45), "Session · sess-012"),
        (who(agent=""), "Session · sess-012"),
        (who(), "You · sess-012"),
        (who(name="Nell"), "Nell"),
        ("\ufeff" + who("45-a", task=TASK) + "\r\n", "Agent · #45"),
    ],
)
def test_on_loading_the_sidecar_alone_is_the_identity(engine, sidecar, label):
    engine.log(SESSION).write_text(json_lines(OLD_LINE | {"agent": "x", "name": "Replayed"}))
    if sidecar is not None:
        engine.sidecar(SESSION).write_text(sidecar)
    assert shown(engine.restart()) == (label, None)
    engine.post(SESSION)
    assert_shown_across_restarts(engine, label)


def test_a_sidecar_is_no_session_but_names_the_one_that_follows(engine):
    engine.sidecar(SESSION).write_text(who("45-a", "Nell"))
    assert engine.restart().rows() == {}
    engine.post(SESSION)
    assert_shown_across_restarts(engine, "Nell")


def test_a_launch_record_wins_and_reaches_unended_sessions(engine):
    engine.launch("45-n", name="Nell", model="claude-opus-4-8", task=TASK)
    engine.post(SESSION, agent="45-n", name="Other", model="other")
    engine.post("over", agent="45-n", kind="end")
    assert shown(engine) == ("Nell · #45", "opus-4-8")
    assert engine.launch("45-n", model="claude-sonnet-5") == 1
    assert engine.row("over")["chip"] == "opus-4-8"
    assert_shown_across_restarts(engine, "Nell · #45", "sonnet-5")
    engine.post("later", agent="45-n")
    assert engine.row("later")["label"] == "Agent"


def test_the_sidecar_is_written_once_for_each_change(engine, monkeypatch):
    written = []
    write = session_module.write_sidecar
    monkeypatch.setattr(session_module, "write_sidecar", lambda path, who: (written.append(who), write(path, who)))
    for how in RESTARTS:
        engine.launch("a", name="Nell")
        for _ in range(5):
            engine.post(agent="a", model="m")
            engine.post()
            engine.post(model="ignored", running=True)
        engine.restart(how)
    assert len(written) == 1
    engine.post(model="n")
    engine.post(model="n")
    engine.launch("a", task=TASK)
    assert len(written) == 3
    assert json.loads(engine.sidecar().read_text()) == {"agentId": "a", "name": "Nell", "model": "n", "task": TASK}


@pytest.mark.parametrize(
    ("model", "text"),
    [("a/b/claude-opus-4-8", "opus-4-8"), ("my-claude-x", "my-claude-x"), ("vendor/", None), (None, None)],
)
def test_chip(model, text):
    assert chip(model) == text


@pytest.mark.parametrize("length", [10, 330, 5000])
def test_a_sidecar_of_any_length_is_read_whole(engine, length):
    engine.post(agent="a", task="t " * (length // 2) + "end")
    task = engine.row()["task"]
    assert task.endswith("end")
    assert engine.restart().row()["task"] == task
