"""The sender on a real engine and a real connection, against a receiver that fails in every way."""

import asyncio
import contextlib
import gzip
import json
import os
import random
import threading
import time

import pytest

from board.forward import link, queues, sender, watching
from board.forward.forwarder import Forwarder
from board.forward.settings import Settings, Sharing, write_settings
from board.model.forwarding import ID_PREFIX
from board.model.jsontext import encode
from board.queries.forwarded import row_of
from board.store import jsonl
from board.store.ledger import total
from tests.forward.faulty_receiver import FaultyReceiver
from tests.forwarding import Forwarding

TOKEN = "brd_the-token"
MODEL = "claude-opus-4-1"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for name in ("HEARTBEAT_SECONDS", "_FIRST_PAUSE", "_LONGEST_PAUSE", "_PAUSE_AFTER_REFUSAL"):
        monkeypatch.setattr(sender, name, 0.03)
    monkeypatch.setattr(queues, "_FIRST_RETRY_SECONDS", 0.03)
    monkeypatch.setattr(watching, "sleep_until_tick", lambda _: asyncio.sleep(0.02))


@pytest.fixture
def far():
    receiver = FaultyReceiver()
    yield receiver
    receiver.close()


def choose(engine, far, share="all", projects=()):
    write_settings(engine.home, Settings(far.url, TOKEN, Sharing(share, projects)))


@contextlib.asynccontextmanager
async def forwarding(engine, has_loaded=lambda: True):
    forwarder = Forwarder(engine.parts, engine.queries.summaries(), has_loaded, is_running=True)
    task = asyncio.create_task(forwarder.run())
    try:
        yield forwarder
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def scenario(test):
    """Runs an async test on the engine's event loop, with everything shared unless the test chooses again."""

    def run(engine, far, monkeypatch):
        choose(engine, far)
        engine.run(test(engine, far, monkeypatch))

    return run


async def until(probe, want=True):
    deadline = time.monotonic() + 30
    while (got := probe()) != want and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    assert got == want


async def settled(forwarder):
    await asyncio.sleep(0.01)
    await until(lambda: (status := forwarder.status()).behind or status.is_checking or status.failure or None, None)


def at_home(engine):
    return {
        session_id: (
            row | {"owner": "ann"},
            [json.loads(line) for line in engine.log(session_id).read_bytes().splitlines()],
            total(engine.registry.ledger.by_model(session_id).values()).nano_cost,
        )
        for session_id, row in engine.rows().items()
    }


def copied(far):
    with far.lock:
        return {
            session_id: (
                row_of(session_id, "ann", one.summary),
                list(one.lines),
                sum(request.nano_cost or 0 for request in one.requests),
            )
            for session_id, one in far.sessions.items()
        }


async def until_equal(engine, far):
    await until(lambda: copied(far) == at_home(engine) or (copied(far), at_home(engine)))


def work(engine, session, count=1, **fields):
    usage = {"input": 100, "output": 7, "model": MODEL}
    engine.send(*({"session": session, "kind": "message", "summary": "text", "usage": usage, **fields},) * count)


@scenario
async def test_nothing_is_lost_or_doubled_through_any_fault_of_either_side(engine, far, monkeypatch):
    monkeypatch.setattr(sender, "_BATCH_BYTES", 6000)
    rng, faults = random.Random(18), random.Random(19)
    answers = ["drop", "lose reply", (503, {"retry-after": "0"}), (502, {}), (413, {}), *[None] * 12]
    far.fault = lambda method, *_: faults.choice(answers) if method == "POST" else None
    backup = far.backup()
    for _ in range(4):
        async with forwarding(engine):
            for _ in range(40):
                session, action = f"s{rng.randrange(7)}", rng.random()
                if action < 0.55:
                    work(engine, session, rng.choice([1, 1, 40]))
                elif action < 0.8:  # a revision, and a request that a larger copy in another session takes over
                    usage = {"input": rng.randrange(1, 999), "model": MODEL, "request": f"r{rng.randrange(3)}"}
                    engine.post(session, id=f"e{rng.randrange(3)}", summary="again", usage=usage)
                elif action < 0.85:
                    engine.registry.delete(session)
                elif action < 0.9:
                    backup = far.backup()
                elif action < 0.95:
                    far.restore(backup)
                engine.registry.ledger.settle()
                await asyncio.sleep(rng.choice([0, 0.002, 0.01]))
        await engine.loader.checkpoint()
        engine.restart("killed")
    far.fault = lambda *_: None
    async with forwarding(engine):
        await until_equal(engine, far)
    assert len(far.sessions) > 3


@scenario
async def test_a_restored_receiver_is_noticed_while_nothing_happens(engine, far, monkeypatch):
    work(engine, "old")
    async with forwarding(engine) as forwarder:
        await settled(forwarder)
        backup = far.backup()
        work(engine, "new")
        engine.registry.delete("old")
        await until_equal(engine, far)
        far.restore(backup)
        await until_equal(engine, far)


@scenario
async def test_a_restart_resends_nothing_and_opens_no_log(engine, far, monkeypatch):
    for number in range(8):
        work(engine, f"s{number}", 3, ts=engine.now - 86400 * number)
    async with forwarding(engine):
        await until_equal(engine, far)
    await engine.loader.checkpoint()
    engine.restart("killed")
    far.updates.clear()
    opened = []
    monkeypatch.setattr(jsonl, "open_private", lambda path, flags: opened.append(path) or os.open(path, flags))
    async with forwarding(engine) as forwarder:
        await settled(forwarder)
    assert (far.updates, opened) == ([], [])
    assert not any(session.log.is_loaded for session in engine.registry.newest_first())


@scenario
async def test_a_new_line_goes_alone_and_does_not_wait_for_the_backlog(engine, far, monkeypatch):
    for number in range(5):
        work(engine, f"old{number}", 5, ts=engine.now - 86400)
    work(engine, "live", 30)
    is_open = threading.Event()
    async with forwarding(engine) as forwarder:
        await settled(forwarder)
        far.fault = lambda _, __, updates: (
            None if all(one.session == "live" for one in updates) else is_open.wait(30) and None
        )
        for number in range(5):
            work(engine, f"old{number}", ts=engine.now - 86400)
        await until(lambda: sum(method == "POST" for method, _ in far.requests) and forwarder.status().behind, 5)
        far.updates.clear()
        work(engine, "live")
        await until(lambda: len(far.sessions["live"].lines), 31)
        [update] = far.updates
        assert (update.first_line, len(update.lines), [one.seq for one in update.requests.items]) == (31, 1, [31])
        is_open.set()
        await until_equal(engine, far)


@scenario
async def test_what_changes_with_no_new_line_goes_too(engine, far, monkeypatch):
    work(engine, "root", cwd="/a/api")
    work(engine, "child", parent="root", name="Explore")
    async with forwarding(engine):
        await until_equal(engine, far)
        engine.now += 3600
        engine.registry.tick()
        await until(lambda: {one.summary.status for one in far.sessions.values()}, {"quiet"})
        engine.registry.marks.tags.update({"root": ["urgent"]})
        engine.registry.changed(engine.registry.get("root"))
        await until(lambda: far.sessions["child"].summary.counted_tags, ["urgent"])
        work(engine, "other", cwd="/b/api")
        await until(lambda: far.sessions["child"].summary.project, "a/api")


@scenario
async def test_a_replaced_log_and_what_is_no_longer_shared_go_though_the_link_was_down(engine, far, monkeypatch):
    for name in ("shop", "blog", "wiki"):
        work(engine, name, 2, cwd=f"/srv/{name}", detail="hunter2")
    work(engine, "helper", parent="blog", cwd="/srv/shop")
    async with forwarding(engine) as forwarder:
        await until_equal(engine, far)
        far.fault = lambda *_: "drop"
        (draft := engine.home.root / "draft").write_bytes(
            engine.log("shop").read_bytes().replace(b"hunter2", b"[gone]!")
        )
        draft.replace(engine.log("shop"))
        engine.registry.open("shop")
        engine.registry.delete("wiki")
        await until(lambda: (status := forwarder.status()).failure and status.behind, 2)
        far.fault = lambda *_: None
        await until_equal(engine, far)
        assert [line["detail"] for line in far.sessions["shop"].lines] == ["[gone]!"] * 2

        choose(engine, far, "numbers", ("shop",))
        await until(lambda: {name: one.summary.share for name, one in far.sessions.items()}, {"shop": "numbers"})
        assert "/srv" not in repr(far.sessions)


@scenario
async def test_lines_that_a_power_cut_took_from_the_home_are_taken_back(engine, far, monkeypatch):
    work(engine, "s")
    async with forwarding(engine):
        await until_equal(engine, far)
        files = {path: path.stat().st_size for path in (engine.log(), engine.home.state / "feed-forward.jsonl")}
        work(engine, "s", summary="lost")
        await until_equal(engine, far)
    for path, size in files.items():
        os.truncate(path, size)
    engine.restart("killed")
    work(engine, "s", 2, summary="later")
    async with forwarding(engine):
        await until_equal(engine, far)


@scenario
async def test_nothing_is_deleted_there_until_the_home_has_loaded(engine, far, monkeypatch):
    work(engine, "s")
    async with forwarding(engine):
        await until_equal(engine, far)
    engine.registry.delete("s")
    is_loaded = False
    async with forwarding(engine, lambda: is_loaded):
        work(engine, "live")
        await until(lambda: set(far.sessions), {"s", "live"})
        await asyncio.sleep(0.1)
        assert "s" in far.sessions
        is_loaded = True
        await until(lambda: set(far.sessions), {"live"})


@scenario
async def test_a_session_that_is_refused_or_breaks_the_batch_costs_no_other(engine, far, monkeypatch):
    for name in ("a", "refused", "poison", "z"):
        work(engine, name)
    far.refused = {"refused"}
    far.fault = lambda _, __, updates: (500, {}) if any(one.session == "poison" for one in updates) else None
    async with forwarding(engine) as forwarder:
        reasons = {"refused": "it breaks a rule", "poison": "it answers 500 (not now)"}
        await until(lambda: (set(far.sessions), forwarder.status().refused), ({"a", "z"}, reasons))
        assert "The session refused is not forwarded: it breaks a rule." in [one.text for one in forwarder.findings()]
        assert [problem.level for problem in forwarder.problems()] == ["problem"]
        far.refused, far.fault = set(), lambda *_: None
        await until_equal(engine, far)
        await until(forwarder.problems, [])


@scenario
async def test_a_proxy_that_limits_bodies_gets_smaller_ones_and_a_huge_line_is_shortened(engine, far, monkeypatch):
    rng = random.Random(1)

    def noise(size):
        return " ".join(rng.randbytes(4).hex() for _ in range(size // 9))

    for size in [*[2000] * 20, 60_000, 2000]:
        work(engine, "s", detail=noise(size))
    far.fault = lambda _, body, __: (413, {}) if len(body) > 10_000 else None
    async with forwarding(engine):
        await until(lambda: "s" in far.sessions and len(far.sessions["s"].lines), 22)
    expected = at_home(engine)["s"][1]
    expected[20]["detail"] = "[too long to forward]"
    assert far.sessions["s"].lines == expected


@scenario
async def test_it_waits_as_long_as_it_is_asked_to_and_gives_up_on_a_link_that_hangs(engine, far, monkeypatch):
    monkeypatch.setattr(sender, "_SHORTEST_TIMEOUT", 0.3)
    pauses, sleep, is_over = [], asyncio.sleep, threading.Event()
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(min(seconds, 0.03)))
    answers = [
        lambda: (429, {"retry-after": "7"}),
        lambda: (503, {"retry-after": "9"}),
        lambda: is_over.wait(30) and "drop",
    ]
    far.fault = lambda _, __, updates: answers.pop(0)() if updates and answers else None
    work(engine, "s")
    async with forwarding(engine):
        await until_equal(engine, far)
    is_over.set()
    assert ([int(seconds) for seconds in pauses if seconds > 1], answers) == ([7, 9], [])
    assert link._seconds_in("Wed, 21 Oct 2099 07:28:00 GMT") == 300


@scenario
async def test_the_token_follows_no_redirect_and_no_proxy(engine, far, monkeypatch):
    with contextlib.closing(FaultyReceiver()) as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        far.fault = lambda *_: (307, {"location": f"{elsewhere.url}/{TOKEN}"})
        async with forwarding(engine) as forwarder:
            await until(lambda: forwarder.status().failure, f"it redirects to {elsewhere.url}/[token]")
    assert elsewhere.requests == []
    assert far.requests[0][1]["authorization"] == f"Bearer {TOKEN}"


@scenario
async def test_forwarded_sessions_and_those_past_the_receivers_retention_stay_here(engine, far, monkeypatch):
    far.keeps_since = engine.now - 1000
    work(engine, "own")
    work(engine, "old", ts=engine.now - 2000)
    line = {"session": "x", "ts": engine.now, "kind": "edit", "summary": "theirs"}
    engine.log(ID_PREFIX + "0" * 24).write_text(json.dumps(line) + "\n")
    engine.restart("killed")
    async with forwarding(engine) as forwarder:
        await settled(forwarder)
    assert [update.session for update in far.updates] == ["own"]


@scenario
async def test_another_programs_lines_are_masked_and_keep_their_numbers(engine, far, monkeypatch):
    secret = "ghp_" + "a1B2" * 9
    lines = ['{"ts":1,"summary":"first"}', "{torn", "", f'{{"ts":2,"summary":"key {secret}"}}']
    engine.log().write_text("\n".join(lines))
    engine.restart("killed")
    async with forwarding(engine) as forwarder:
        await settled(forwarder)
        dry_run = await forwarder.preview(Sharing("all"), "")
    assert [line and line["summary"] for line in far.sessions["s"].lines] == ["first", None, None, "key [masked]"]
    assert list(map(json.loads, dry_run.splitlines()[1:])) == json.loads(encode(far.updates))


def test_a_warning_that_was_sent_is_taken_back_even_if_it_came_and_went_between_two_ticks(engine):
    edit, sending = {"kind": "edit", "summary": "edit", "file": "/shop/cart.py"}, Forwarding(engine)
    engine.send({"session": "a", **edit})
    engine.registry.tick()
    engine.send({"session": "b", **edit})
    assert b"is also editing" in b"".join(map(gzip.decompress, sending.batches()))
    engine.send({"session": "b", "kind": "end"})
    with engine.registry.subscribe() as subscription:
        engine.registry.tick()
        assert "a" in subscription.take()
