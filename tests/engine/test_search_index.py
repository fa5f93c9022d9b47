"""The index follows the logs, and answers the same however it was built."""

import asyncio
import errno
import json
import random
import shutil

import psutil
import pytest

from board.engine import search_index
from board.queries import search
from board.store import search_shard
from board.system.config import Config, Masking
from board.system.workers import Workers
from tests.inprocess import RESTARTS
from tests.support import eventually, json_lines


def paged(engine, typed, size, **filters):
    found, cursor = [], None
    while True:
        hits, cursor, _ = engine.search(typed, size, cursor, **filters)
        found += [(hit.session.id, hit.seq) for hit in hits]
        if cursor is None:
            return found


@pytest.mark.parametrize("how", RESTARTS)
def test_it_agrees_with_the_timelines_through_revisions_shards_and_restarts(engine, how):
    rng = random.Random(1)
    engine.index.shards.shard_bytes = 200
    for step in range(120):
        event = {"id": rng.randrange(8), "ts": rng.choice([5, 5, 5.0004, 6, 900]), "removed": rng.random() < 0.15}
        engine.post(f"s{rng.randrange(1 + step // 20)}", detail=" ".join(rng.sample(["ant", "bee", "cat"], 2)), **event)
        if step % 10 == 0:
            engine.found("ant")
    assert len(engine.index.shards) > 2
    events = [event for session in engine.rows() for event in engine.events(session) if "bee" in event["detail"]]
    places = sorted(((event["ts"], event["session"], event["seq"]) for event in events), reverse=True)
    for _ in range(2):
        assert paged(engine, "bee", 3) == [place[1:] for place in places]
        assert paged(engine, "bee", 4, since=5.0002, until=900) == [one[1:] for one in places if 5 < one[0] < 900]
        assert paged(engine, "bee", 2, session={"s1"}) == [one[1:] for one in places if one[1] == "s1"]
        engine.restart(how)


def test_logs_that_other_programs_write_replace_and_delete(engine):
    secret = "ghp" + "_" + "q7" * 18
    engine.post("kept", detail="walrus")
    engine.log().write_text("not json\n" + json_lines({"ts": 1, "detail": f"walrus {secret}"}))
    engine.loader.start(None)
    assert engine.found("walrus") == [("kept", 1), ("s", 2)]
    assert engine.found("q7" * 18) == []
    engine.log().write_text(json_lines({"ts": 1, "detail": "narwhal"}))
    engine.loader.start(None)
    assert (engine.found("walrus"), engine.found("narwhal")) == ([("kept", 1)], [("s", 1)])
    engine.log().unlink()
    assert (engine.restart().found("walrus"), engine.found("narwhal")) == ([("kept", 1)], [])
    assert not any(b"narwhal" in path.read_bytes() for path in (engine.home.cache / "search").iterdir())


def test_a_damaged_deleted_or_outdated_index_is_rebuilt(engine):
    engine.post(detail="walrus tusk")
    for harm in (lambda path: path.write_bytes(b"x" * 9000), lambda path: shutil.rmtree(engine.home.cache)):
        assert engine.found("walrus") == [("s", 1)]
        [shard] = engine.index.shards
        harm(shard.path)
    assert engine.found("tusk") == [("s", 1)]
    engine.config = Config(masking=Masking(patterns=("tusk",)))
    assert (engine.restart().found("tusk"), engine.found("walrus")) == ([], [("s", 1)])


def test_the_route_and_the_command_with_the_daemon_up_and_down(board):
    board.send([{"session": "big", "ts": 1000 + n, "detail": f"filler {n} " * 8} for n in range(6000)])
    board.post("s", "a walrus \x1b[2J", agent="a1", name="Nell", cwd="/srv/shop", task="45-x.md")
    eventually(lambda: board.get("/healthz")["caughtUp"])
    board.post("other", "walrus again")
    reply = board.get("/api/search", q="walrus", limit=1)
    assert (reply["hits"][0]["session"], reply["hits"][0]["marks"], reply["caughtUp"]) == ("other", [[0, 6]], True)
    older = board.get("/api/search", q="walrus", cursor=reply["next"])
    assert older == board.get("/api/search", q="walrus", task="45-x.md")
    assert [hit["seq"] for hit in board.get("/api/search", q="filler 5999")["hits"]] == [6000]
    for name in ("cursor", "since", "status", "limit"):
        refused = board.http.get("/api/search", params={"q": "x", name: "nonsense"})
        assert (refused.status_code, name in refused.json()["detail"]) == (422, True)
    printed = board.cli("search", "walrus", "--project", "shop").stdout
    assert "Nell · #45" in printed and "a walrus" in printed and "\x1b" not in printed
    before = board.get("/api/search", q="filler", limit=20)
    board.stop()
    shutil.rmtree(board.home / "cache")
    offline = board.cli("search", "filler", "-n", "20", "--json")
    assert (json.loads(offline.stdout), offline.stderr) == (before, "")


def test_small_writes_do_not_rewrite_what_was_indexed_in_bulk(engine):
    engine.send(*({"session": "s", "detail": " ".join(f"w{n}x{k}" for k in range(200))} for n in range(500)))
    assert engine.found("w7x7") == [("s", 8)]
    [shard] = engine.index.shards

    def pages():
        data = shard.path.read_bytes()
        return {(start, data[start : start + 4096]) for start in range(0, len(data), 4096)}

    changed = []
    for number in range(70):
        before = pages()
        engine.post(detail=f"w7x7 post{number}")
        assert len(engine.found("w7x7")) == number + 2
        changed.append(len(pages() - before))
    assert len(before) > 200 and max(changed) < 20


def test_a_hit_is_masked_again_only_if_its_line_is_not_known_to_be_clean(engine, monkeypatch):
    secret = "ghp" + "_" + "q7" * 18
    engine.post("own", detail="walrus", id="a")
    engine.post("own", detail="walrus again", id="a")
    line = {"ts": 1.5, "session": "s", "kind": "tool", "summary": "x"}
    details = ("tusk", f"walrus {secret}", "walrus " + "-" * len(secret), "tusk")
    engine.log().write_text(json_lines(*(line | {"detail": detail} for detail in details)))
    engine.loader.start(None)
    assert len(engine.found("walrus")) == 3
    checked, read = [], search_shard.read_versions
    monkeypatch.setattr(search_shard, "read_versions", lambda *given: checked.append(given[2]) or read(*given))

    def snippets():
        return [hit.snippet.text for hit in engine.search("walrus").hits]

    assert (snippets(), checked) == (["walrus again", details[2], "walrus [masked]"], ["s"])
    # An edit in the middle of a log that also grows passes for an append.
    engine.log().write_text(engine.log().read_text().replace("-" * len(secret), secret) + json_lines(line))
    assert snippets() == ["walrus again", "walrus [masked]", "walrus [masked]"]


def test_a_discarded_shard_is_not_held_open(engine):
    def held():
        return [file.path for file in psutil.Process().open_files() if str(engine.home.cache / "search") in file.path]

    engine.post(detail="walrus")
    assert engine.found("walrus") == [("s", 1)]
    [shard] = engine.index.shards
    descriptors = psutil.Process().num_fds() - len(held())
    engine.index.shards.discard(shard)
    assert (held(), psutil.Process().num_fds()) == ([], descriptors)


def test_workers_write_shards_side_by_side_and_take_the_rest_when_an_import_ends(engine, monkeypatch):
    monkeypatch.setattr(search_index, "_BATCH_BYTES", 10_000)
    monkeypatch.setattr(search_index, "_INLINE_BYTES", 100)
    monkeypatch.setattr(search_index, "_GATHER_SECONDS", 600)
    monkeypatch.setattr(Workers, "has_free_core", False)
    engine.parts.workers.count = 3
    writing, may_write, importing = [], asyncio.Event(), [True]

    async def run(function, path, *arguments):
        writing.append(path)
        await may_write.wait()
        return function(path, *arguments)

    async def until(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.005)

    async def pause():
        async with engine.index.paused():
            return sum(shard.size > 0 for shard in engine.index.shards)

    async def follow():
        for number in range(21):
            engine.post(f"s{number}", detail="walrus " + "tusk " * 1000)
        job = asyncio.create_task(engine.index.keep_up(lambda: importing[0]))
        await until(lambda: len(writing) == 3)
        assert len(set(writing)) == 3 and not engine.index.caught_up
        paused = asyncio.create_task(pause())
        await asyncio.sleep(0)
        may_write.set()
        assert await paused == 3
        await until(lambda: engine.index.sessions_behind == 1)
        await asyncio.sleep(0.1)
        assert engine.index.sessions_behind == 1  # half a batch waits for more
        monkeypatch.setattr(Workers, "has_free_core", True)
        await until(lambda: engine.index.caught_up)
        engine.post("last", detail="tusk " * 100)
        importing[0] = False
        await job
        assert engine.index.caught_up and any("last" in shard.offsets for shard in engine.index.shards)

    monkeypatch.setattr(engine.parts.workers, "run", run)
    engine.run(follow())
    assert len(engine.found("walrus")) == 21


def test_a_few_new_lines_leave_it_caught_up_but_a_backlog_does_not(engine):
    engine.post("s", detail="walrus")
    assert engine.found("walrus") == [("s", 1)]
    engine.post("s", detail="narwhal")
    assert engine.index.caught_up
    assert engine.found("narwhal") == [("s", 2)]
    for _ in range(3):
        engine.post("s", detail="seal " * 10_000)
    assert (engine.index.caught_up, engine.index.sessions_behind) == (False, 1)
    assert len(engine.found("seal")) == 3 and engine.index.caught_up


def keep_up_once(engine):
    """From then on a search leaves a backlog to the background job, as it does in a daemon."""
    engine.run(engine.index.keep_up(lambda: False))


def test_a_search_finds_a_few_new_lines_of_more_sessions_than_a_batch_takes(engine):
    keep_up_once(engine)
    engine.send(*({"session": f"s{number}", "detail": "walrus"} for number in range(250)))
    results = engine.search("walrus")
    assert (len(results.hits), results.unindexed) == (250, 0)


def test_a_search_finds_the_neighbours_of_a_log_that_was_replaced(engine):
    engine.post("s", detail="seal")
    engine.post("neighbour", detail="walrus")
    keep_up_once(engine)
    engine.log().write_text(engine.log().read_text().replace("seal", "a walrus"))
    engine.registry.opened("s")
    assert engine.index.caught_up
    assert sorted(engine.found("walrus")) == [("neighbour", 1), ("s", 1)]


def test_a_search_counts_the_sessions_that_were_indexed_too_late_for_it(engine, monkeypatch):
    keep_up_once(engine)
    engine.send(*({"session": "s", "detail": "walrus " * 5000} for _ in range(3)))
    find = search.find

    async def find_while_the_backlog_ends(*arguments):
        results = await find(*arguments)
        await engine.index.catch_up()
        return results._replace(unindexed=engine.index.sessions_behind)

    monkeypatch.setattr(search, "find", find_while_the_backlog_ends)
    assert engine.search("walrus") == ([], None, 1)
    assert engine.index.caught_up


def test_a_log_that_could_not_be_opened_for_lack_of_files_is_indexed_later(engine, monkeypatch):
    def out_of_files(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    engine.post("s", detail="walrus")
    with monkeypatch.context() as patch:
        patch.setattr(search_shard, "reading", out_of_files)
        with pytest.raises(OSError, match="Too many open files"):
            engine.run(engine.index.catch_up())
    assert engine.found("walrus") == [("s", 1)]
