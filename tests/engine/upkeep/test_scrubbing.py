"""Scrubbing masks what is stored, and loses nothing."""

import asyncio
import json
import signal
import socket
import threading

from board.engine.upkeep.scrubbing import Scrubber, masked_line
from board.model.masking import Masker
from board.store import search_shard
from board.system.config import Masking
from tests.receivers.test_forwarded import forgetter_of
from tests.support import eventually, files_holding, json_lines

SECRET = "zqx" + "48151623"
PATTERNS = "[masking]\npatterns = ['zqx\\d+']\n"


def test_a_line_keeps_its_shape_and_its_ids():
    masker = Masker([r"zqx\d+", "2026"])
    event = {"id": SECRET, "ts": "2026-01-01", "usage": {"request": SECRET, "note": SECRET}, SECRET: [SECRET]}
    assert json.loads(masked_line(json.dumps(event).encode(), masker)) == {
        "id": SECRET,
        "ts": "2026-01-01",
        "usage": {"request": SECRET, "note": "[masked]"},
        "[masked]": ["[masked]"],
    }
    for untouched in (b'{ "ts": 1.0 }\r\n', b"\n", b"\xff broken\n"):
        assert masked_line(untouched, masker) == untouched
    torn = b'{"cmd":"\xff zqx1 {"ts":1,"id":"zqx2","cmd":"zqx3"}\r\n'
    assert masked_line(torn, masker) == b'{"cmd":"\xff [masked] {"ts":1,"id":"zqx2","cmd":"[masked]"}\r\n'


def test_scrubbing_keeps_every_seq_and_what_is_appended_meanwhile(board):
    board.post("s", f"use {SECRET}", id="a", name="Nell", task=SECRET)
    log = board.sessions / "s.jsonl"
    with log.open("a") as file:
        file.write(f"\nbroken {SECRET}\n")
    board.send([{"session": "s", "detail": f"{number} {SECRET}"} for number in range(500)])
    board.post("s", "revised", id="a")
    board.post("clean")
    board.post("held", SECRET)
    board.http.patch("/api/sessions/s", json={"title": SECRET}, headers=board.owner())
    assert board.get("/api/search", q=SECRET)["hits"]
    before, untouched = board.restart().events("s"), (board.sessions / "clean.jsonl").stat()
    (board.home / "config.toml").write_text(PATTERNS)
    done, written = threading.Event(), []

    def write():
        while not done.wait(0.003):
            written.append(f"posted {len(written)}")
            board.post("s", written[-1])
            written.append(f"appended {len(written)}")
            with log.open("a") as file:
                file.write(json_lines({"ts": 5, "summary": written[-1]}))

    (writer := threading.Thread(target=write)).start()
    with (board.sessions / "held.jsonl").open("a"):
        result = board.cli("scrub")
    done.set()
    writer.join()
    assert result.stdout == "Masked 502 lines in 1 of 3 logs.\n"
    assert (result.returncode, "keeps its log open" in result.stderr, "restart it" in result.stderr) == (1, True, True)
    events = board.events("s")
    assert sorted(event["summary"] for event in events if event["summary"] in written) == sorted(written)
    assert [event for event in events if event["summary"] not in written] == json.loads(
        json.dumps(before).replace(SECRET, "[masked]")
    )
    assert "broken [masked]\n" in log.read_text()
    assert (board.sessions / "clean.jsonl").stat().st_ino == untouched.st_ino
    assert board.cli("scrub").stdout == "Masked 1 line in 1 of 3 logs.\n"
    assert files_holding(board.home, SECRET[2:]) == []
    assert board.get("/api/search", q=SECRET)["hits"] == []


def test_a_kill_in_the_middle_leaves_the_log_whole(daemon):
    lines = json_lines(*({"ts": number, "summary": f"{number} {SECRET}"} for number in range(8000)))
    log = daemon.sessions / "s.jsonl"
    log.write_text(lines)
    (daemon.home / "config.toml").write_text(PATTERNS)
    board = daemon.start("--no-follow")
    headers = "".join(f"{name}: {value}\r\n" for name, value in board.owner().items())
    with socket.create_connection(("127.0.0.1", board.port)) as connection:
        connection.sendall(f"POST /api/scrub HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
        eventually(lambda: (board.sessions / ".scrub-draft").exists() or SECRET not in log.read_text())
        board.stop(signal.SIGKILL)
    assert log.read_text() == lines or log.read_text().count("[masked]") == 8000
    assert board.cli("scrub").returncode == 0
    assert (log.read_text().count("[masked]"), files_holding(board.home, SECRET)) == (8000, [])


def test_the_index_is_rebuilt_once_and_not_after_each_log(engine, monkeypatch):
    engine.send(*({"session": f"s{number}", "summary": f"use {SECRET}"} for number in range(4)))
    assert len(engine.found(SECRET)) == 4
    created, create = [], search_shard.create
    monkeypatch.setattr(search_shard, "create", lambda *arguments: created.append(create(*arguments)))

    async def keep_up():
        while True:
            await engine.index.catch_up()
            await asyncio.sleep(0.001)

    async def scrub():
        parts = engine.registry, engine.loader, engine.index, forgetter_of(engine)
        indexing = asyncio.create_task(keep_up())
        await Scrubber(*parts, Masking(patterns=(SECRET,)), engine.parts.workers).run()
        indexing.cancel()

    engine.run(scrub())
    assert (engine.found(SECRET), len(engine.found("use")), len(created)) == ([], 4, 1)
