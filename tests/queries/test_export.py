"""Exports: JSON Lines for another board, Markdown for people, and usage for spreadsheets."""

import contextlib
import csv
import io
import json
import shutil

from markdown_it import MarkdownIt

from board.queries.export import markdown
from board.queries.interface import GROUPINGS
from tests.support import Daemon, json_lines


def shown(board, session):
    row = board.row(session)
    events = [{name: value for name, value in event.items() if name != "seq"} for event in board.events(session)]
    return [row[name] for name in ("label", "chip", "title", "parent", "usage", "cost", "count")], events


def test_another_board_shows_an_export_alike_and_only_once(board, tmp_path):
    board.http.post("/api/agents", json={"id": "a1", "name": "Nell", "model": "claude-opus-4-5", "task": "45-x.md"})
    board.post("nell", agent="a1", model="other", id="a", ts=9, usage={"input": 5}, ticket={"n": 1}, repeat="mine")
    board.post("nell", "revised", id="a", ts=9)
    board.post("nell", "hidden", id="b", removed=True)
    board.send([{"session": "nell", "ts": 5, "summary": "the same again"}] * 250)
    board.post("sub", parent="nell", name="Explore")
    board.post("you", kind="prompt", model="gpt-5")
    (board.sessions / "unknown.jsonl").write_text(
        json_lines({"ts": 1, "usage": {"input": 2}}, {"ts": 2, "name": "Piper", "model": "m", "origin": "person"})
    )
    board.http.patch("/api/sessions/nell", json={"title": "Mine"}, headers=board.owner())
    sessions = ("nell", "sub", "you", "unknown")
    before = [shown(board.restart() if session == "nell" else board, session) for session in sessions]
    assert [row[0] for row, _ in before] == ["Nell · #45", "Explore", "You · you", "Session · unknown"]
    (tmp_path / "out").mkdir()
    for session in ("you", "unknown"):
        (tmp_path / "out" / session).write_bytes(board.http.get(f"/api/sessions/{session}/export?format=jsonl").content)
    assert board.http.get("/api/sessions/you/export?format=pdf").status_code == 422
    board.stop()
    assert board.cli("export", "ne", "-o", str(tmp_path / "out/nell.jsonl")).returncode == 0
    assert board.cli("export", "nell").stdout.startswith("# Mine\n")

    with contextlib.closing(Daemon(tmp_path / "second")) as second:
        assert "255 events stored, 0 already" in second.cli("import", str(tmp_path / "out")).stdout
        assert "0 events stored, 255 already" in second.start().cli("import", str(tmp_path / "out")).stdout
        assert [shown(second, session) for session in sessions] == before
        header = {"boardExport": 1, "session": "x"}
        for lines in ([{"session": "x"}], [header | {"boardExport": 2}], [header, {"session": "y", "ts": 1}]):
            refused = second.http.post("/api/import", content=json_lines(*lines))
            assert (refused.status_code, f"line {len(lines)}" in refused.json()["detail"]) == (422, True)
        assert len(second.rows()) == 4


def test_what_agents_wrote_stays_text_in_markdown(engine):
    text = "<script>x</script> ![a](http://a.test/b)\n````\n# <b>out</b>\x1b[2J"
    engine.post(kind=text, summary=text, detail=text, cmd=text, diff=text, file=text, title=text, name=text, note=text)
    engine.post(kind="prompt", detail=text)
    written = markdown.heading(engine.row()) + "".join(map(markdown.section, engine.events()))
    html = MarkdownIt("commonmark").render(written)
    assert html.count("&lt;script&gt;x") >= 9
    assert not any(part in html for part in ("<script", "<img", "<b>", "<a", "\x1b"))


def test_usage_counts_answered_waits_and_outlives_the_cache(engine):
    for ts, kind in ((0, "prompt"), (10, "wait"), (40, "edit"), (50, "wait"), (55, "edit"), (60, "wait")):
        engine.post(ts=1_700_000_000 + ts, kind=kind, cwd="/srv/shop", model="m", usage={"input": 1, "cost": 0.5})
    engine.post("other", ts=1_700_500_000, cwd="/srv/blog", usage={"output": 7})

    def reports():
        return {by: engine.usage(by) for by in GROUPINGS}

    before = reports()
    figures = [(row["key"], row["cost"], row["unpriced"], row["waited"]) for row in before["project"]["rows"]]
    assert figures == [("shop", 3, 0, 35), ("blog", None, 7, 0)]
    assert all(sum(row["waited"] for row in report["rows"]) == 35 for report in before.values())
    assert engine.usage("model", since=1_700_100_000)["total"]["waited"] == 0
    for how in ("cleanly", "without cache"):
        engine.restart(how)
        assert reports() == before


def test_the_usage_command_in_local_days_and_as_csv(daemon):
    event = {"ts": "2026-03-10T03:30:00Z", "cwd": "/srv/=SUM(A1)", "usage": {"input": 1200, "cost": 0.3}}
    (daemon.sessions / "s.jsonl").write_text(json_lines(event, {"ts": event["ts"], "usage": {"input": 10}}))
    daemon.env["TZ"] = "CST6CDT"
    table = daemon.cli("usage", "--by", "day").stdout
    assert "2026-03-09  1,210" in table and "$0.30, plus 10 unpriced tokens" in table and "estimate" in table
    shutil.rmtree(daemon.home / "cache")
    rows = list(csv.DictReader(io.StringIO(daemon.cli("usage", "--by", "project", "--csv").stdout)))
    assert [(row["project"], row["input"], row["cost"]) for row in rows] == [("'=SUM(A1)", "1210", "0.3")]
    assert json.loads(daemon.cli("usage", "--json", "--since", "2026-03-10").stdout)["rows"] == []
    assert daemon.cli("usage", "--by", "moon").stderr.startswith("Error: 'by' must be one of")
