"""An ordinary board as the receiver of another board's sessions. Both run in this process, on real files."""

import asyncio
import errno
import json
import os
import shutil

import msgspec
import pytest

from board.engine.ingest import NotStored
from board.engine.upkeep.forgetting import Forgetter
from board.engine.upkeep.scrubbing import Scrubber
from board.model.cleaning import BadEvent, clean_batch
from board.model.forwarding import SILENT_AFTER
from board.model.receiving import Origin, unpack
from board.notify.happenings import waits_and_finish
from board.queries.export import archive
from board.queries.interface import Filters
from board.queries.local.attention import Attention
from board.receivers.forwarded import ForwardedReceiver
from board.system.config import Budget, Config, Masking, Retention
from tests.forwarding import Forwarding
from tests.inprocess import RESTARTS, at_once
from tests.support import files_holding

USAGE = {"input": 1000, "output": 100, "model": "claude-opus-4-8"}
GONE = [{"session": "s", "isGone": True}]


class Link:
    """A home that forwards to a receiver, with the real drafts and the real receiver, but no network."""

    def __init__(self, home, receiver, owner="maria", share="all"):
        self.home, self.receiver, self.owner = home, receiver, owner
        self.reconnect(share)

    def reconnect(self, share="all"):
        self.taker = ForwardedReceiver(self.receiver.parts)
        self.forwarding = Forwarding(self.home, share)
        self.forwarding.held = {held.session: held for held in self.holdings().sessions}
        return self

    def holdings(self):
        return self.receiver.run(self.taker.holdings(self.owner, self.forwarding.home, ""))

    def post(self, body):
        return self.receiver.run(self.taker.receive(self.owner, unpack(body, self.receiver.registry.masker)))

    def sync(self):
        self.post(self.forwarding.heartbeat())
        self.forwarding.send_to(self.post)
        self.receiver.run(self.taker.wipe())

    def id(self, session="s"):
        return Origin(self.owner, self.forwarding.home, "").id_of(session)

    def row(self, session="s"):
        return self.receiver.rows().get(self.id(session))

    def assert_equal(self):
        at_home, here = self.home.rows(), self.receiver.rows()
        assert {key for key, row in here.items() if row["owner"] == self.owner} == set(map(self.id, at_home))
        for key, row in at_home.items():
            changed = {"id": self.id(key), "parent": row["parent"] and self.id(row["parent"]), "host": "buildbox"}
            changed |= {"owner": self.owner, "label": row["label"].replace("You", self.owner)}
            assert here[self.id(key)] == row | changed
            seen = [[(one["seq"], one["ts"], one["summary"]) for one in events] for events in self._timelines(key)]
            assert seen[0] == seen[1]
        for by in ("model", "day", "project", "branch"):
            received = self.receiver.queries.usage(by, Filters(owner=frozenset([self.owner])))
            assert asyncio.run(received) == asyncio.run(self.home.queries.usage(by, Filters()))

    def _timelines(self, key):
        return self.home.events(key), self.receiver.events(self.id(key))


class NoSpoolOrDriven:
    async def drain(self, *_): ...

    def drop(self, *_): ...

    def open_ids(self):
        return set()

    close_among = delete_folders = drain
    drop_refused = drop


def forgetter_of(engine):
    nothing = NoSpoolOrDriven()
    return Forgetter(engine.home, engine.registry, engine.index, nothing, nothing, nothing.drain)


@pytest.fixture
def link(engine, other_engine):
    engine.post(kind="prompt", summary="Mend the zebra cart", cwd="/srv/shop", branch="SHOP-7", ts=engine.now - 9)
    engine.post(kind="edit", summary="cart.py", file="/srv/shop/cart.py", ok=True, ts=engine.now - 8)
    engine.post(id="m", kind="message", summary="Mended", usage=USAGE | {"request": "r1"}, ts=engine.now - 7)
    engine.post("sub", parent="s", agent="explore", kind="report", summary="Found it", usage=USAGE, ts=engine.now - 6)
    linked = Link(engine, other_engine)
    linked.sync()
    return linked


def overview(engine):
    found = at_once(engine.queries.overview(Filters(), 10, 10))
    groups = ("blocked", "working", "done", "dismissed")
    return {family.root.row["id"]: group for group in groups for family in getattr(found, group)}


@pytest.mark.parametrize("how", RESTARTS)
def test_rows_timelines_and_totals_are_the_homes_and_outlast_a_restart(link, how):
    link.home.post(id="m", usage=USAGE | {"output": 900, "request": "r1"})
    with link.home.log().open("a") as log:
        log.write("damaged\n")
    link.home.post(kind="wait", summary="Deploy?")
    link.home.post("live", running=True, summary="compiling")
    link.sync()
    link.assert_equal()
    held = link.holdings().sessions
    link.receiver.restart(how)
    assert link.reconnect().holdings().sessions == held
    assert link.row()["status"] == "quiet"
    link.post(link.forwarding.heartbeat())
    link.assert_equal()


def test_it_is_found_by_its_owner_and_never_as_you(link):
    here = link.receiver
    here.post("mine", kind="prompt", summary="zebra", cwd="/home/me/shop")

    def ids(**filters):
        chosen = Filters(**{name: frozenset([value]) for name, value in filters.items()})
        return {row["id"] for row in at_once(here.queries.list_sessions(chosen, 10)).rows}

    family = {link.id(), link.id("sub")}
    assert (ids(agent="You"), ids(host="local"), ids(agent="maria")) == ({"mine"}, {"mine"}, {link.id()})
    assert ids(owner="maria") == ids(host="buildbox") == ids(ticket="SHOP-7") == ids(project="/srv/shop") == family
    assert here.row("mine")["project"] == "shop"
    assert [row["key"] for row in here.usage("owner")["rows"]] == ["maria"]
    assert {session for session, _ in here.found("zebra")} == {"mine", link.id()}

    async def exported():
        return b"".join([chunk async for chunk in await here.queries.export(link.id(), "jsonl")])

    lines = [json.loads(line) for line in here.run(exported()).splitlines()]
    for one in list(archive.read_sessions(lines, here.registry.masker)):
        link.home.ingest.restore(one.session_id, one.identity, [event for event, _ in one.events])
    copy = link.id().replace("fwd-", "copy-")
    assert link.home.row(copy)["label"] == "maria"
    assert link.home.row(link.id("sub").replace("fwd-", "copy-"))["parent"] == copy


def test_a_wait_needs_you_until_its_sender_is_silent(link):
    here = link.receiver
    link.home.post(kind="wait", summary="Deploy?", cmd="make deploy", facts={"pane": "%1", "tty": "/dev/pts/1"})
    link.sync()
    [family] = at_once(here.queries.overview(Filters(), 10, 10)).blocked
    assert (family.waiting[0].wait_event["cmd"], family.terminal) == ("make deploy", (None, None, "buildbox"))
    alerts = at_once(here.queries.alerts())
    here.now += SILENT_AFTER
    assert (link.row()["status"], link.row()["waitingFor"], overview(here)) == ("quiet", None, {})
    link.sync()
    assert at_once(here.queries.alerts()) == alerts != []


def test_only_a_finish_since_the_first_contact_is_news(link):
    here = link.receiver

    def happenings(session):
        root = here.registry.get(link.id(session))
        return [one.type for one in waits_and_finish(Attention(here.registry).status_of_family(root), root)]

    link.home.now = here.now = here.now + 1000
    for session, ago in (("old", 500), ("new", 5)):
        link.home.post(session, kind="edit", summary="a.py", ts=here.now - ago - 1)
        link.home.post(session, kind="end", summary="gone", facts={"outcome": "died"}, ts=here.now - ago)
    link.sync()
    assert (happenings("old"), happenings("new"), link.row("new")["outcome"]) == ([], ["died"], "died")


def test_nothing_but_its_own_sender_changes_a_session(link):
    here = link.receiver
    here.config = Config(budget=Budget(day=0.01))
    here.restart()
    link.reconnect().sync()
    here.post(kind="edit", summary="x", file="/srv/shop/cart.py", cwd="/srv/shop", usage=USAGE | {"request": "r1"})
    here.post("child", parent=link.id(), kind="wait", summary="?")
    mine = here.row()
    assert (mine["usage"]["input"], mine["warnings"], here.row("child")["parent"]) == (1000, [], None)
    event = {"session": link.id(), "id": "m", "kind": "end", "removed": True}
    with pytest.raises(BadEvent, match="forwarded session"):
        here.send({"session": "other", "kind": "edit"}, event)
    here.ingest.merge(clean_batch([event], here.registry.masker))
    here.ingest.restate(clean_batch([event], here.registry.masker))
    here.ingest.join(link.id(), "child", "agent", 0)
    rival = Link(link.home, here, owner="ravi")
    rival.sync()
    rival.post(json.dumps({"version": 1, "home": rival.forwarding.home, "host": "x", "updates": GONE}).encode())
    assert (rival.row(), here.row(), here.row("other")) == (None, mine, None)
    link.assert_equal()


@pytest.mark.parametrize("how", ["forgotten", "scrubbed", "numbers"])
def test_what_is_withdrawn_leaves_no_word(link, how):
    home, here = link.home, link.receiver
    assert here.found("zebra")
    here.checkpoint()
    if how == "forgotten":
        here.registry.marks.titles.update({link.id(): "The zebra"})
        home.run(forgetter_of(home).forget(["s"]))
    elif how == "scrubbed":
        masking = Masking(patterns=("zebra",))
        home.run(
            Scrubber(home.registry, home.loader, home.index, forgetter_of(home), masking, home.parts.workers).run()
        )
    link.reconnect("numbers" if how == "numbers" else "all").sync()
    assert (files_holding(here.home.root, "zebra"), here.found("zebra")) == ([], [])
    assert here.usage("model") == home.usage("model")
    assert (link.row() is None) == (how == "forgotten")


def test_a_session_that_is_forgotten_here_stays_away_until_it_is_restored(link):
    here = link.receiver
    here.run(forgetter_of(here).forget([link.id()]))
    assert files_holding(here.home.root, "zebra") == []
    link.home.post(kind="prompt", summary="More")
    link.home.post("late", parent="s", agent="explore", kind="report", summary="zebra")
    link.sync()
    here.restart("killed")
    link.reconnect().sync()
    assert (here.rows(), here.usage("model")["rows"]) == ({}, [])
    assert [held.is_unwanted for held in link.holdings().sessions] == [True] * 3
    counter = link.holdings().counter
    here.run(forgetter_of(here).restore(map(link.id, ["s", "sub", "late"])))
    assert link.holdings().counter != counter
    link.reconnect().sync()
    link.assert_equal()


def test_a_session_past_the_retention_comes_again_only_when_it_is_resumed(link):
    home, here = link.home, link.receiver
    here.config = Config(retention=Retention(max_age_days=1))
    home.now = here.now = here.now + 2 * 86400
    here.restart().run(forgetter_of(here).prune(here.config.retention))
    link.reconnect()
    link.forwarding.updates.keeps_since = link.holdings().keeps_since
    link.sync()
    assert (here.rows(), list(here.home.forwarded.iterdir())) == ({}, [])
    home.post(kind="wait", summary="Deploy?")
    link.sync()
    assert link.row()["status"] == "waiting"


def test_the_receivers_patterns_mask_what_comes_and_what_is_scrubbed(link):
    here = link.receiver
    here.config = Config(masking=Masking(patterns=("zebra",)))
    here.restart()
    assert "zebra" not in link.row()["title"]
    masking = here.config.masking
    here.run(Scrubber(here.registry, here.loader, here.index, forgetter_of(here), masking, here.parts.workers).run())
    link.home.post(kind="wait", summary="Feed the zebra?", cmd="feed zebra")
    link.reconnect().sync()
    assert (files_holding(here.home.root, "zebra"), link.row()["count"], len(here.events(link.id()))) == ([], 4, 4)


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".requests.jsonl"])
@pytest.mark.parametrize("cut", [1, 30, None])
def test_a_torn_or_lost_file_is_made_whole(link, suffix, cut):
    here = link.receiver
    path = (here.home.sessions if suffix == ".jsonl" else here.home.forwarded) / (link.id() + suffix)
    here.checkpoint()
    os.truncate(path, path.stat().st_size - cut) if cut else path.unlink()
    here.restart("killed")
    link.home.post(kind="message", summary="More", usage=USAGE)
    link.reconnect().sync()
    link.assert_equal()


def test_an_older_backup_with_a_newer_cache_catches_up(link, tmp_path):
    here = link.receiver
    folders = (here.home.sessions, here.home.forwarded)
    for folder in folders:
        shutil.copytree(folder, tmp_path / "backup" / folder.name)
    link.home.post(kind="message", summary="More", usage=USAGE)
    link.sync()
    here.checkpoint()
    for folder in folders:
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "backup" / folder.name, folder)
    assert here.restart().usage("model")["total"]["requests"] == 2
    link.reconnect().sync()
    link.assert_equal()


@pytest.mark.parametrize("writes", [0, 1])
def test_a_full_disk_and_a_repeated_batch_double_nothing(link, monkeypatch, writes):
    link.home.post(kind="message", summary="More", usage=USAGE)
    bodies, write, left = link.forwarding.batches(), os.write, iter(range(writes))

    def write_until_full(descriptor, data):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    with monkeypatch.context() as patch, pytest.raises(NotStored, match="No space left"):
        patch.setattr(os, "write", write_until_full)
        link.post(bodies[0])
    for body in bodies * 2:
        link.post(body)
    link.assert_equal()


def test_an_update_of_a_long_session_writes_little_and_lets_others_run(link):
    home, here = link.home, link.receiver
    times = [home.now - 1000 * step for step in range(1, 700)]
    home.send(*({"session": "s", "kind": "message", "summary": "x", "usage": USAGE, "ts": ts} for ts in times))
    [body, *rest] = link.forwarding.batches()

    async def count_turns():
        taking = asyncio.create_task(link.taker.receive("maria", unpack(body, here.registry.masker)))
        counts = set()
        while not taking.done():
            counts.add(here.registry.get(link.id()).log.lines)
            await asyncio.sleep(0)
        return counts

    assert len(here.run(count_turns())) > 3
    for body in rest:
        link.post(body)
    before = {path: path.stat() for path in here.home.forwarded.iterdir()}
    home.post(kind="message", summary="More", usage=USAGE)
    link.sync()
    now = {path: path.stat() for path in before}
    written = [now[p].st_size - old.st_size * (now[p].st_ino == old.st_ino) for p, old in before.items()]
    assert sum(written) < 4000 < sum(old.st_size for old in before.values()) / 10
    held = link.holdings().sessions
    here.restart("without cache")
    assert link.reconnect().holdings().sessions == held
    sent = home.queries.summaries().of(home.registry.get("s"), 0)
    assert here.registry.get(link.id()).forwarded.summary.active_periods == sent.active_periods
    link.sync()
    link.assert_equal()


def test_a_bad_update_costs_no_other(link):
    good = {"session": "good", "summary": {"label": "You", "status": "idle", "agentName": "You"}, "lines": [7, {}]}
    updates = [{"session": "../bad"}, {"session": "s", "summary": {"status": "?"}}, good]
    batch = {"version": 1, "home": link.forwarding.home, "host": "", "updates": updates}
    receipts = link.post(msgspec.json.encode(batch)).receipts
    assert [(bool(one.refused), one.held and one.held.lines) for one in receipts] == [
        (True, None),
        (True, 3),
        (False, 2),
    ]
    assert [link.row("good")[name] for name in ("label", "agentName", "host")] == ["maria"] * 3
