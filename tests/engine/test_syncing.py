"""What is synced to the disk, and when. A power cut cannot be staged, so these tests watch `os.fsync`."""

import asyncio
import errno
import os

import httpx2
import pytest

from board.daemon import Daemon, Options
from board.engine.ingest import NotStored
from board.store.state_table import StateTable
from board.system.config import Config
from board.system.home import Home
from board.web.app import create_app
from tests.receivers.notes_agent import catch_up, note, receiver_for, write_notes


@pytest.fixture
def synced(monkeypatch):
    """By inode, the size of each file when it was last synced."""
    sizes, fsync = {}, os.fsync

    def recording(descriptor):
        fsync(descriptor)
        sizes[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    monkeypatch.setattr(os, "fsync", recording)
    return sizes


def is_synced(path, synced):
    return synced.get(path.stat().st_ino) == path.stat().st_size


@pytest.mark.parametrize("always", [True, False])
@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/api/events", {"session": "s", "name": "Nell"}),
        ("/hooks/claude", {"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "hi"}),
    ],
)
def test_fsync_always_syncs_the_log_sidecar_and_folder_before_the_reply(tmp_path, synced, route, body, always):
    (home := Home(tmp_path / "board")).create()
    daemon = Daemon(home, Config(), Options(follow=False, fsync_always=always))

    async def post():
        transport = httpx2.ASGITransport(create_app(daemon))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(route, json=body, headers={"Board-Hook": "name=Nell"})

    assert asyncio.run(post()).is_success
    daemon.engine.close()
    paths = [home.sessions / "s.jsonl", home.sessions / "s.who.json", home.sessions]
    assert [is_synced(path, synced) for path in paths] == [always] * 3


def test_a_read_offset_is_saved_only_after_its_events_are_synced(engine, synced, monkeypatch):
    offsets = engine.home.state / "transcripts.jsonl"
    write_notes(note("one", 10))
    engine.run(catch_up(receiver_for(engine)))
    assert (engine.summaries(), offsets.exists()) == (["one"], False)

    def refuse(_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as failing:
        failing.setattr(os, "fsync", refuse)
        with pytest.raises(NotStored):
            asyncio.run(engine.parts.syncer.sync())
    assert not offsets.exists()
    asyncio.run(engine.parts.syncer.sync())
    assert is_synced(engine.log(), synced) and "notes/s.jsonl" in offsets.read_text()


def test_an_offset_that_moves_during_a_sync_waits_for_the_next(engine):
    table, saved = engine.parts.syncer.offset_table("test"), engine.home.state / "test.jsonl"

    async def run():
        engine.post()
        table.set("file", "before")
        syncing = asyncio.create_task(engine.parts.syncer.sync())
        await asyncio.sleep(0)
        engine.post()
        table.set("file", "during")
        await syncing
        assert "before" in saved.read_text() and "during" not in saved.read_text()
        await engine.parts.syncer.sync()
        assert "during" in saved.read_text()

    asyncio.run(run())


def test_a_table_keeps_the_changes_made_while_a_thread_rewrites_it(engine, synced):
    table = engine.parts.syncer.table("test")
    table.update({"erased": "secret", "changed": 1, "deleted": 1, "kept": 1})
    table.erase(["erased"])

    async def run():
        flushing = asyncio.create_task(table.flush())
        await asyncio.sleep(0)
        table.update({"changed": 2, "deleted": None, "new": 1})
        await flushing

    assert not is_synced(table.path, synced)
    asyncio.run(run())
    assert is_synced(table.path, synced) and "secret" not in table.path.read_text()
    assert dict(StateTable(engine.home.state, "test")) == {"changed": 2, "kept": 1, "new": 1}
