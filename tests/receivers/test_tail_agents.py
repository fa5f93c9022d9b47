"""A real daemon, and what Codex and Gemini CLI do with their files."""

import json
import sys

from board.receivers.tail import reader
from board.system.config import Masking
from tests.agents.replaying import Recording
from tests.support import eventually, json_lines

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def compress(path, target):
    target.write_bytes(zstd.compress(path.read_bytes()))
    return target


def as_one_document(chat, target):
    header, *lines = map(json.loads, chat.read_text().splitlines())
    messages = {line["id"]: line for line in lines if "id" in line}
    target.write_text(json.dumps(header | {"messages": list(messages.values())}, indent=2))


def test_moved_compressed_and_renamed_sessions_appear_once(daemon, tmp_path):
    codex, gemini = Recording("codex/interactive"), Recording("gemini/resume")
    codex_home, chats = tmp_path / "elsewhere", tmp_path / "other/.gemini/tmp/shop/chats"
    daemon.env |= {"CODEX_HOME": str(codex_home), "GEMINI_CLI_HOME": str(tmp_path / "other")}
    [rollout], [chat] = codex.install(codex_home), gemini.install(tmp_path / "other/.gemini")
    whole = rollout.read_text()
    rollout.write_text("".join(whole.splitlines(keepends=True)[:20]))
    as_one_document(chat, chats / "session-old.json")
    chat.rename(chats.parent / "not-a-chat.jsonl")
    (chats.parent / "logs.json").write_text(json.dumps({"sessionId": "log", "projectHash": "0"}))
    (codex_home / "history.jsonl").write_text("{}\n")
    board = daemon.start()
    assert board.row(codex.session)["title"] == "Shop maintenance"
    assert board.row(gemini.session)["usage"] == gemini.expected["usage"]["gemini-2.5-pro"]
    before = board.row(gemini.session)

    rollout.write_text(whole)
    archived = compress(rollout, tmp_path / f"{rollout.name}.zst")
    rollout.unlink()
    (codex_home / "archived_sessions").mkdir()
    (codex_home / "archived_sessions/cut-short.jsonl.zst").write_bytes(archived.read_bytes()[:200])
    archived.rename(codex_home / "archived_sessions" / archived.name)
    (chats.parent / "not-a-chat.jsonl").rename(chat)
    with (codex_home / "session_index.jsonl").open("a") as index:
        index.write(
            json_lines({"id": "deleted", "thread_name": "Gone"}, {"id": codex.session, "thread_name": "Renamed"})
        )
    eventually(lambda: board.row(codex.session)["usage"], codex.expected["usage"]["gpt-6.3-astra"])
    eventually(lambda: board.row(codex.session)["title"], "Renamed")
    eventually(lambda: board.get("/healthz")["caughtUp"])
    assert [event["kind"] for event in board.events(codex.session)].count("prompt") == 6
    assert board.row(gemini.session) == before
    assert board.rows().keys() == {codex.session, gemini.session}
    problems = [finding["text"] for finding in board.get("/api/doctor")["findings"] if finding["level"] == "problem"]
    assert ["Zstandard data is damaged or cut short" in text for text in problems] == [True]


def test_import_tells_every_format(daemon, tmp_path):
    codex, gemini = Recording("codex/interactive"), Recording("gemini/resume")
    [rollout], [chat] = codex.install(tmp_path / "codex"), gemini.install(tmp_path / "gemini")
    (tmp_path / "copies").mkdir()
    compress(rollout, tmp_path / "copies/a.jsonl.zst")
    as_one_document(chat, tmp_path / "copies/b.json")
    assert "Read 2 transcripts with 2 sessions" in daemon.cli("import", str(tmp_path / "copies")).stdout
    assert "2 sessions: 0 events stored" in daemon.cli("import", str(tmp_path / "copies")).stdout


def test_a_long_compressed_rollout_is_read_in_parts(tmp_path, monkeypatch):
    recording = Recording("codex/interactive")
    [rollout] = recording.install(tmp_path / "codex")
    path = str(compress(rollout, tmp_path / "a.jsonl.zst"))
    monkeypatch.setattr(reader, "_PACKED_PART_BYTES", 5000)
    parts = [reader.read_part(path, recording.spec.files.parser, reader.ReadOffset(), None, Masking())]
    while not parts[-1].is_last and len(parts) < 50:
        parts.append(reader.read_part(path, recording.spec.files.parser, *parts[-1][1:3], Masking()))
    assert len(parts) > 3
    assert [event.get("kind") for part in parts for event in part.events].count("prompt") == 6
