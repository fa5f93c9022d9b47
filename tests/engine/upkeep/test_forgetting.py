"""A forgotten session is in no file of the home, and only what is new of it ever shows again."""

import asyncio
import json
import shutil
import time
from datetime import UTC, datetime

import pytest

from board.daemon import Daemon, Options
from board.engine.upkeep.forgetting import choose_to_prune
from board.model.cleaning import clean_batch
from board.store.state_table import StateTable
from board.system.config import Config, Retention
from board.system.home import Home
from tests.inprocess import at_once
from tests.support import eventually, files_holding, json_lines

WORD = "zqxwombat"


def line(session, role, text, ts, **more):
    message = {"role": role, "content": [{"type": "text", "text": text}]}
    if role == "assistant":
        usage = {"input_tokens": 50, "output_tokens": 1}
        message |= {"id": f"msg-{ts}", "model": "claude-opus-4-5", "usage": usage, "stop_reason": "end_turn"}
    stamp = datetime.fromtimestamp(ts, UTC).isoformat()
    common = {"type": role, "uuid": f"{session}-{ts}", "timestamp": stamp, "cwd": "/work/shop", "entrypoint": "cli"}
    return common | {"sessionId": session, "message": message} | more


def test_forgetting_from_every_file_and_resuming(daemon):
    folder = daemon.user_home / ".claude/projects/-work-shop"
    folder.mkdir(parents=True)
    transcript = folder / "gone.jsonl"
    past = [
        line("gone", "user", f"find the {WORD}", 1000),
        {"type": "ai-title", "sessionId": "gone", "aiTitle": f"The {WORD} hunt"},
        {"type": "progress", "padding": "x " * 1_100_000},  # long enough for its parser state to be saved
        line("gone", "assistant", f"a {WORD} it is", 1001),
        line("gone", "user", f"look for {WORD}", 1002, agentId="sub", isSidechain=True),
    ]
    transcript.write_text(json_lines(*past))
    (folder / "fork.jsonl").write_text(json_lines(line("fork", "assistant", "shared", 1001, forkedFrom={})))
    daemon.start()
    eventually(lambda: bool(files_holding(daemon.home / "cache/translators", WORD[2:])))
    board = daemon.restart()
    assert board.http.patch("/api/sessions/gone", json={"title": WORD}, headers=board.owner()).status_code == 200
    (board.home / "spool/1.refused").write_text(json.dumps({"session_id": "gone", "prompt": WORD}))
    held = {path.parent.name for path in files_holding(board.home, WORD[2:])}
    assert held == {"sessions", "cache", "translators", "state", "spool", "search"}
    assert (len(board.get("/api/search", q=WORD)["hits"]), board.row("fork")["usage"]["input"]) == (3, 0)

    assert board.http.delete("/api/sessions/gone").status_code == 401
    assert "did you mean gone?" in board.cli("forget", "gon").stderr
    assert board.cli("forget", "gone").stdout == "Forgot gone and 1 subagent.\n"
    assert files_holding(board.home, WORD[2:]) == []
    assert (set(board.rows()), board.row("fork")["usage"]["input"]) == ({"fork"}, 50)
    assert (board.get("/api/usage")["total"]["input"], board.get("/api/search", q=WORD)["hits"]) == (50, [])
    assert len(board.get("/api/search", q="shared")["hits"]) == 1
    assert transcript.read_text() == json_lines(*past)

    board.stop()
    shutil.rmtree(board.home / "cache")
    (board.home / "state/transcripts.jsonl").unlink()
    (folder / "agent-late.jsonl").write_text(
        json_lines(*(line("gone", role, WORD, 1003 + len(role), agentId="late") for role in ("user", "assistant")))
    )
    assert set(board.start().rows()) == {"fork"}
    assert board.cli("import", str(folder)).returncode == 1
    with transcript.open("a") as file:
        file.write(json_lines(line("gone", "user", "something fresh", time.time())))
    eventually(lambda: [event["summary"] for event in board.events("gone")], ["something fresh"])
    assert (board.row("gone")["label"], board.row("gone")["title"]) == ("You · gone", "something fresh")
    board.stop()
    assert files_holding(board.home, WORD[2:]) == []


def test_a_forgotten_agent_never_comes_back_as_the_person(engine):
    engine.registry.marks.forgotten.update({name: {"until": 50, "who": "agent"} for name in ("a", "b", "c")})
    events = [
        {"session": "a", "id": "new", "ts": 60, "kind": "prompt", "origin": "person"},
        {"session": "a", "id": "old", "detail": "the result of a forgotten call"},
        {"session": "b", "id": "old", "ts": 40, "kind": "session", "name": "Nell"},
        {"session": "b", "id": "new", "ts": 60, "kind": "prompt"},
    ]
    assert engine.ingest.merge(clean_batch(events, engine.registry.masker)) == (2, 2)
    engine.post("c")
    assert {row["label"]: row["count"] for row in engine.rows().values()} == {"Agent": 1, "Nell": 1, "Session · c": 1}


@pytest.mark.parametrize(
    ("limits", "wanted"),
    [(Retention(max_age_days=10), ["oldest", "loop1"]), (Retention(max_size_mb=0.0125), ["oldest"])],
)
def test_pruning_takes_whole_families_oldest_first(engine, limits, wanted):
    ages = {"oldest": 40, "loop1": 30, "loop2": 31, "parent": 50, "child": 5, "live": 0}
    parents = {"child": "parent", "loop1": "loop2", "loop2": "loop1"}
    for name, days in ages.items():
        engine.post(name, ts=engine.now - days * 86400, parent=parents.get(name), detail="word " * 400, summary="x")
    assert [family.root.id for family in at_once(choose_to_prune(engine.registry, limits))] == wanted
    everything = at_once(choose_to_prune(engine.registry, Retention(max_size_mb=1e-9)))
    assert sum(family.sessions for family in everything) == len(ages) - 1


def test_a_session_that_wakes_while_a_prune_waits_for_its_turn_stays(tmp_path):
    async def pruned():
        home = Home(tmp_path / "home")
        home.create()
        board = Daemon(home, Config(), Options(follow=False))
        board.loader.start(None)
        masker = board.registry.masker
        board.ingest.post(clean_batch([{"session": name, "ts": 1000} for name in ("asleep", "woken")], masker))
        async with board.forgetter.lock:  # as during a scrub
            pruning = asyncio.create_task(board.forgetter.prune(Retention(max_age_days=10)))
            await asyncio.sleep(0)
            board.ingest.post(clean_batch([{"session": "woken"}], masker))
        await pruning
        board.engine.workers.close()
        board.registry.cache.close()
        return [path.name for path in home.sessions.glob("*.jsonl")]

    assert asyncio.run(pruned()) == ["woken.jsonl"]


def test_a_prune_does_not_block_work_that_the_board_had_not_read(daemon):
    transcript = daemon.user_home / ".claude/projects/-work-shop/resumed.jsonl"
    transcript.parent.mkdir(parents=True)
    past = line("resumed", "user", WORD, 1000)
    transcript.write_text(json_lines(past))
    daemon.start().stop()
    with transcript.open("a") as file:
        file.write(json_lines(line("resumed", "user", "yesterday", time.time() - 86400)))
    assert "Forgot 1 session" in daemon.cli("prune", "--max-age", "90").stdout
    assert [event["summary"] for event in daemon.start().events("resumed")] == ["yesterday"]
    assert files_holding(daemon.home, WORD[2:]) == []


def test_prune_retention_and_a_forgetting_that_a_crash_cut_short(daemon):
    for name, days in {"ancient": 100, "old": 20, "recent": 2, "halfway": 1}.items():
        (daemon.sessions / f"{name}.jsonl").write_text(json_lines({"ts": time.time() - days * 86400, "summary": name}))
    assert "Would forget 2 sessions" in daemon.cli("prune", "--max-age", "10", "--dry-run").stdout
    assert [one["id"] for one in json.loads(daemon.cli("prune", "--max-age", "50", "--json").stdout)["sessions"]] == [
        "ancient"
    ]
    StateTable(daemon.home / "state", "forgotten").update({"halfway": {"until": time.time(), "unfinished": True}})
    (daemon.home / "config.toml").write_text("[retention]\nmax_age_days = 10\n")
    board = daemon.start("--no-follow")
    eventually(lambda: set(board.rows()), {"recent"})
    eventually(lambda: [path.name for path in files_holding(board.home, "halfway")], ["forgotten.jsonl"])
    for body in ({}, {"maxAgeDays": 0}, {"maxAge": 3}, []):
        assert board.http.post("/api/prune", json=body, headers=board.owner()).status_code == 422
    assert board.http.delete("/api/sessions/old", headers=board.owner()).status_code == 404
