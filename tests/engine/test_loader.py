import asyncio
import json
import os
import shutil
import sqlite3

import pytest

from board.engine import loader
from board.engine.ingest import NotStored
from board.store import jsonl, log_lines
from board.system.watch import Hints
from tests.inprocess import RESTARTS
from tests.support import eventually, json_lines


def line(summary, ts=1, **fields):
    return json_lines({"ts": ts, "session": "s", "kind": "edit", "summary": summary, **fields}).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def warnings(engine):
    return " ".join(warning["text"] for warning in engine.row()["warnings"])


@pytest.mark.parametrize(
    "damage",
    [b"{\n", b"[1]\n", b"\xff\x00\xfe\n", b'{"ts": "soon"}\n', b'{"summary": "no time"}\n', b'{"ts": 1, "v": 2}\n',
     b'{"ts": 1e25}\n', b"[" * 100_000 + b"\n"],
    ids=range(8),
)  # fmt: skip
def test_a_damaged_line_is_skipped_reported_and_kept(engine, damage):
    content = line("one") + damage + line("two")
    engine.log().write_bytes(content)
    engine.restart().post(summary="three")
    for how in RESTARTS:
        assert [(event["seq"], event["summary"]) for event in engine.restart(how).events()] == [
            *((1, "one"), (3, "two"), (4, "three"))
        ]
        assert "line 2" in warnings(engine)
    assert engine.log().read_bytes().startswith(content)


def test_an_overlong_line_is_skipped(engine, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE", 200)
    engine.log().write_bytes(line("one") + line("x" * 500) + line("two"))
    assert engine.restart().summaries() == ["one", "two"]
    assert "line 2: longer" in warnings(engine)


def test_untidy_lines_are_no_damage(engine):
    odd = b'{"ts": "1970-01-01T00:00:02Z", "summary": "a\\ud83d b\xff", "detail": "x\xe2\x80\xa8y"}\r\n'
    engine.log().write_bytes(b"\xef\xbb\xbf" + line("one") + b"\r\n\n" + odd + line("last", 3).rstrip())
    assert engine.restart().summaries() == ["one", "a\ufffd b\ufffd", "last"]
    assert (engine.events()[1]["detail"], engine.row()["warnings"]) == ("x\u2028y", [])


@pytest.mark.parametrize("cut", range(1, len(line("two")) + 1, 3))
def test_after_a_cut_the_next_event_lands_on_a_line_of_its_own(engine, cut):
    engine.log().write_bytes((line("one") + line("two"))[:-cut])
    engine.restart().post(summary="three")
    assert json.loads(engine.log().read_bytes().splitlines()[-1])["summary"] == "three"
    for how in RESTARTS:
        assert engine.restart(how).summaries() == (["one", "two", "three"] if cut == 1 else ["one", "three"])
        assert bool(warnings(engine)) == (1 < cut < len(line("two")))


def test_a_line_still_being_written_is_read_once_when_whole(engine):
    engine.post(summary="one", ts=1)
    for byte in line("two", extra={"a": {}}):
        append(engine.log(), bytes([byte]))
        assert engine.summaries() in (["one"], ["one", "two"])
    assert (engine.summaries(), warnings(engine)) == (["one", "two"], "")


def test_half_a_line_does_not_swallow_another_programs_next(engine):
    engine.log().write_bytes(line("one", usage={"input": 1})[:-4] + line("two"))
    assert engine.restart().summaries() == ["two"]
    assert "line 1" in warnings(engine)


@pytest.mark.parametrize("summaries", [["new"], ["uno", "dos"], ["uno", "two", "three"], ["one", "dos", "three"]])
@pytest.mark.parametrize("daemon_is_down", [False, True])
def test_a_log_overwritten_in_place_is_read_anew(engine, summaries, daemon_is_down):
    engine.log().write_bytes(line("one", usage={"input": 1}) + line("two", usage={"input": 1}))
    engine.restart().checkpoint()
    engine.log().write_bytes(
        b"".join(line(summary, usage={"input": 2 if "o" not in summary else 1}) for summary in summaries)
    )
    os.utime(engine.log(), (5, 5))
    if daemon_is_down:
        engine.restart("killed")
    assert engine.summaries() == summaries
    assert engine.row()["usage"]["input"] == sum(1 if "o" in summary else 2 for summary in summaries)


def count_lines_parsed(monkeypatch):
    parsed = []
    decode = log_lines.decode
    monkeypatch.setattr(log_lines, "decode", lambda data: (parsed.append(data), decode(data))[1])
    return parsed


def test_a_restart_and_a_page_read_only_what_they_need(engine, monkeypatch):
    engine.send(*({"session": "s", "id": n, "summary": n, "ts": n} for n in range(3000)))
    engine.checkpoint()
    append(engine.log(), line("new", 5000))
    parsed = count_lines_parsed(monkeypatch)
    assert engine.restart("killed").row()["count"] == 3001
    assert len(parsed) == 1
    page = engine.restart().registry.opened("s").log.page(10, before=1500)
    assert [event["summary"] for event in page.events] == [str(n) for n in range(1490, 1500)]
    assert engine.post(id=7, summary=7, ts=7) == (0, 1)
    assert len(parsed) == 12


def corrupt(path):
    data = bytearray(path.read_bytes())
    data[4096:] = b"\x5a" * (len(data) - 4096)
    path.write_bytes(data)


def run_sql(statement):
    def damage(path):
        db = sqlite3.connect(path)
        db.executescript(statement)
        db.close()

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 500),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: (shutil.rmtree(path.parent), path.parent.write_text("a file in the folder's place")),
        corrupt,
        run_sql("UPDATE summaries SET data = x'00'"),
        run_sql("UPDATE timelines SET data = 'text'"),
        run_sql("DELETE FROM timelines"),
        run_sql("DROP TABLE tallies"),
        run_sql("UPDATE settings SET value = 'another version'"),
    ],
)
def test_a_damaged_cache_loses_and_doubles_nothing(engine, damage):
    engine.post(id="a", name="Nell", usage={"input": 3, "cost": 1})
    before = engine.rows(), engine.events()
    engine.checkpoint()
    engine.close()
    damage(engine.home.cache / "rows.db")
    engine.restart("killed")
    assert (engine.rows(), engine.events()) == before
    assert engine.post(id="a", name="Nell", usage={"input": 3, "cost": 1}) == (0, 1)


def test_a_cache_that_breaks_while_in_use_is_rebuilt(engine):
    engine.post(usage={"input": 3})
    engine.checkpoint()
    run_sql("DROP TABLE claims")(engine.home.cache / "rows.db")
    engine.post(usage={"input": 4})
    engine.checkpoint()
    engine.checkpoint()
    assert engine.row()["usage"]["input"] == engine.restart().row()["usage"]["input"] == 7


def test_strange_files_hide_no_session(engine):
    engine.post()
    folder = engine.home.sessions
    (folder / "folder.jsonl").mkdir()
    (folder / "loop.jsonl").symlink_to("loop.jsonl")
    os.mkfifo(folder / "pipe.jsonl")
    for name in ("%2E%2E%2Fup.jsonl", "%73.jsonl", ".hidden.jsonl", "notes.txt", "my log.jsonl", "piped.jsonl"):
        (folder / name).write_bytes(line("copy"))
    os.mkfifo(folder / "piped.who.json")
    (folder / "empty.jsonl").touch()
    assert {session: row["lastSummary"] for session, row in engine.restart().rows().items()} == {
        "s": "other",
        "my log": "copy",
        "piped": "copy",
    }
    assert sorted(engine.loader.ignored) == ["%2E%2E%2Fup", "%73"]


def test_files_that_another_program_writes_show_without_a_restart(board):
    log, sidecar = board.sessions / "s.jsonl", board.sessions / "s.who.json"

    def listed(*names):
        return [board.rows().get("s", {}).get(name) for name in names]

    log.write_bytes(line("copied"))
    eventually(lambda: listed("label", "count"), ["Session · s", 1])
    append(log, line("postgres://demo:fakepass1@db.test/x", 2))
    eventually(lambda: listed("lastSummary"), ["postgres://demo:[masked]@db.test/x"])
    assert "fakepass1" not in json.dumps(board.events("s"))
    sidecar.write_text('{"agentId": "a", "name": "Nell", "model": null, "task": null}')
    eventually(lambda: listed("label"), ["Nell"])
    (board.home / "new").write_bytes(line("replaced"))
    (board.home / "new").replace(log)
    eventually(lambda: listed("lastSummary", "count"), ["replaced", 1])
    shutil.rmtree(board.sessions)
    eventually(board.rows, {})
    board.post("after")
    log.write_bytes(line("in the new folder"))
    eventually(lambda: listed("lastSummary"), ["in the new folder"])


def test_only_the_boards_own_writes_pause_the_watch(engine, monkeypatch):
    steps = []

    class ScriptedWatch:
        def pause(self, seconds):
            steps.append("rested")

        async def __aiter__(self):
            engine.log().write_bytes(line("copied"))
            yield Hints({str(engine.log())})
            yield Hints()
            steps.append(engine.row()["lastSummary"])
            engine.post()
            yield Hints()

    monkeypatch.setattr(loader, "_BURST_CHANGES_A_SECOND", 0)
    engine.loader.watch = ScriptedWatch()
    asyncio.run(engine.loader.run())
    assert steps == ["copied", "rested"]


def test_a_log_that_cannot_be_read_refuses_events_until_it_is_gone(engine):
    engine.log().mkdir()
    with pytest.raises(NotStored, match="cannot be read"):
        engine.post()
    engine.log().rmdir()
    assert engine.post() == (1, 0)


def test_revising_one_event_over_and_over_reads_each_version_a_few_times_at_most(engine, monkeypatch):
    parsed = count_lines_parsed(monkeypatch)
    for n in range(300):
        engine.post(id="progress", summary=n)
    assert engine.send(*({"session": "s", "id": "progress", "summary": n} for n in range(600))) == (300, 300)
    replayed = engine.registry.opened("s").log.stored_after("0-0", 600)
    assert [event["summary"] for _, event in replayed] == [str(n) for n in range(600)]
    assert engine.summaries() == ["599"]
    assert len(parsed) < 3 * 600
