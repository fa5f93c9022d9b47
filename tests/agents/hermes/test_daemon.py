"""Hermes through a running board."""

import json
import time
from contextlib import closing

import pytest

from tests.agents.hermes.stores import CASES, HermesHome, assistant, said, user
from tests.support import eventually


def fits_the_schema(case):
    return all(row["timestamp"] is not None and "_turnDuration" not in row for row in case["state_db"])


def check(board, case):
    """A blank reply has no event, and a stopped turn has one more."""
    session, expect = case["name"], case["expect"]
    events, row = board.events(session), board.row(session)
    assert (row["count"], row["last"]) == (len(events), events[-1]["ts"])
    assert row["last"] == pytest.approx(expect["last_at"], abs=0.001, rel=0)
    texts = [event["detail"] for event in events if "detail" in event]
    assert texts == [text for text in expect["contents"] if text]
    if "fields" in expect:
        calls = sum(len(fields["tool_calls"]) for fields in expect["fields"].values())
        assert [event["tool"] for event in events if "tool" in event] == ["read_file"] * calls
    if window := expect.get("window"):
        query = {name: window[name] for name in ("limit", "before") if window[name]}
        page = board.get(f"/api/sessions/{session}/events", **query)
        assert (page["offset"], said(page["events"])) == (window["offset"], window["contents"])
    paged = []
    while len(paged) < len(events):
        paged[:0] = board.get(f"/api/sessions/{session}/events", limit=20, before=len(events) - len(paged))["events"]
    assert paged == events


def test_every_case_that_the_schema_can_hold(hermes, daemon):
    cases = list(filter(fits_the_schema, CASES))
    assert (len(CASES), len(cases)) == (33, 30)
    for case in cases:
        hermes.start(case["name"], *case["state_db"], source="webui")
        hermes.save(case["name"], *case["sidecar"], **case.get("sidecar_meta", {}))
    (hermes.web_folder / "_index.json").write_text(json.dumps([{"session_id": cases[0]["name"], "message_count": 1}]))
    daemon.start()
    assert f"Following Hermes in {hermes.folder}\n" in daemon.output()
    for case in cases:
        check(daemon, case)
    logs = {path: path.read_bytes() for path in daemon.sessions.iterdir()}
    daemon.restart()
    for case in cases:
        check(daemon, case)
    assert {path: path.read_bytes() for path in daemon.sessions.iterdir()} == logs
    assert daemon.output().count("Copying 30 sessions of Hermes") == daemon.output().count("Copying") == 1


def doctor(board):
    return [(finding["level"], finding["text"]) for finding in board.get("/api/doctor")["findings"]]


def test_following_a_hermes_that_is_installed_later(board, user_home):
    assert ("note", f"Hermes has no sessions in {user_home}/.hermes yet.") in doctor(board)
    with closing(HermesHome(user_home / ".hermes")) as hermes:
        hermes.start("s", user("stored", 1))
        eventually(lambda: said(board.events("s")), ["stored"])
        web_file = hermes.save("s", user("stored", 1), assistant("saved", 2))
        eventually(lambda: said(board.events("s")), ["stored", "saved"])

        hermes.start("long", *(user(f"{number} " + "word " * 2000, number) for number in range(80)))
        eventually(lambda: board.row("long").get("count"), 80)
        hermes.append("long", assistant("one more", 99))
        eventually(lambda: board.row("long")["lastSummary"], "one more")

        for number in range(40):
            hermes.start(f"newer-{number}", user("hi", 100 + number))
        eventually(lambda: len(board.rows()), 42)
        hermes.sql("UPDATE sessions SET title = 'Renamed' WHERE id = 's'")
        eventually(lambda: board.row("s")["title"], "Renamed")

        web_file.write_text("{")
        hermes.sql("UPDATE schema_version SET version = 34")
        newer = ("note", f"{hermes.database} has schema version 34, and this board knows 22 to 33.")
        eventually(lambda: newer in (found := doctor(board)) and any(level == "problem" for level, _ in found))
        report = board.cli("doctor")
        assert report.returncode == 1
        assert f"{str(web_file)!r} could not be read in full: it is half written or damaged" in report.stdout


def test_no_follow_and_max_age(hermes, daemon):
    hermes.start("old", user("hi", time.time() - 3 * 86400))
    hermes.start("resumed", user("hi", 5), user("again", time.time()))
    assert daemon.start("--no-follow").rows() == {}
    assert "Hermes" not in daemon.output()
    daemon.stop()
    assert {session: row["count"] for session, row in daemon.start("--max-age", "2").rows().items()} == {"resumed": 2}


def test_a_forgotten_session_shows_only_what_is_new(hermes, daemon):
    hermes.start("s", user("wisteria", 1), assistant("wisteria it is", 2), title="Wisteria", model="m")
    assert daemon.start().cli("forget", "s", "--yes").returncode == 0
    daemon.stop()
    (daemon.home / "state/hermes.jsonl").unlink(missing_ok=True)
    assert daemon.start().rows() == {}
    hermes.append("s", user("something else", time.time()))
    eventually(lambda: said(daemon.events("s")), ["something else"])
    assert [daemon.row("s")[name] for name in ("label", "chip", "source")] == ["You · s", "m", "hermes"]
    assert b"wisteria" not in (daemon.sessions / "s.jsonl").read_bytes().lower()
