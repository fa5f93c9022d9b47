"""The index follows the logs, and answers the same however it was built."""

import json
import random
import shutil

import pytest

from board.system.config import Config, Masking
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
    engine.index.shard_bytes = 200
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
        harm(engine.index.shards[0].path)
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
