"""Tokens and cost.

Each event's usage is a claim to a model request. Forks repeat requests, so of the claims to one request only the
largest is counted. A tally sums the counted claims of one session and model in one slot: a quarter of an hour.
"""

import contextlib
import math
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import add, attrgetter, neg
from typing import Any, NamedTuple

import msgspec

from board.model.event import Event
from board.model.fields import TOKEN_FIELDS
from board.model.forwarding import Requests, is_forwarded
from board.model.prices import Prices
from board.store.cache import Cache
from board.store.claim_collector import SLICE, PricedClaims
from board.store.claim_table import write_claims
from board.store.claims import NANO, Claim, claim_of, priced_claim
from board.store.jsonl import FilePosition
from board.store.tally_table import Rows, add_to_tallies, sums_of_all_time, sums_of_slots, sums_within_slot
from board.system.time_slice import TimeSlice

SLOT_SECONDS = 900  # every time zone's midnight falls on a quarter of an hour

_MOST_PENDING = 256
_MOST_PENDING_IN_BULK = 1024
_TOKEN_COUNTS = [attrgetter(name) for name in ("input", "output", "cache_read", "cache_write")]
_COUNTED = """
SELECT seq, model, ts, input, output, cache_read, cache_write, cost, approximate FROM claims
WHERE session = ? AND seq > ? AND counted ORDER BY seq LIMIT ?
"""
_SEQ_FROM_THE_END = "SELECT seq FROM claims WHERE session = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"

_ClaimsBySlot = defaultdict[tuple[str, str, int], list[Claim]]


class Tally(NamedTuple):
    """A sum of requests, tokens and cost."""

    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    nano_cost: int = 0
    priced_requests: int = 0
    unpriced: int = 0
    """Tokens of models with no known price."""
    approximate: int = 0
    """Tokens that were priced as another model or tier."""

    def plus(self, other: "Iterable[int]") -> "Tally":
        return Tally(*map(add, self, other))

    @property
    def tokens(self) -> dict[str, int]:
        return dict(zip(TOKEN_FIELDS, self[1:5], strict=True))

    @property
    def cost(self) -> float | None:
        """None, never zero, where nothing could be priced."""
        return self.nano_cost / NANO if self.priced_requests else None


def slot_of(ts: float) -> int:
    return int(ts // SLOT_SECONDS) * SLOT_SECONDS


def split_at_slots(since: float, until: float) -> tuple[float, float, list[tuple[float, float]]]:
    """The start and end of a period's whole slots, and each of its ends that covers only a part of a slot."""
    first, last = -slot_of(-since), until if until == math.inf else slot_of(until)
    edges = ((since, min(first, until)), (max(first, last), until))
    return first, last, [(start, end) for start, end in edges if start < end]


def total(tallies: Iterable[Iterable[int]]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


class RequestsRead(NamedTuple):
    """How much of a forwarded session's file of requests the ledger holds, and its home's checksum of that."""

    position: FilePosition
    checksum: str


class _Sums(NamedTuple):
    by_session: dict[str, dict[str, Tally]]
    by_period: dict[tuple[float, float, bool], Tally]


class Ledger:
    """Keeps the claims and their totals in the cache, and each session's totals by model in memory."""

    def __init__(self, cache: Cache, prices: Prices, on_change: Callable[[str], None]) -> None:
        self._cache = cache
        self.prices = prices
        self._on_change = on_change
        self._pending: defaultdict[str, dict[int, Claim | None]] = defaultdict(dict)
        self._noted = 0
        """How many claims were noted since the last try to write them."""
        self._forgotten: dict[str, int] = {}
        self._tallies: dict[str, dict[str, Tally]] = {}
        self.adopting: dict[str, set[int]] = {}
        """The sessions whose claims `adopt` is still writing, each with the seqs that were noted anew meanwhile."""
        self._change_sets: list[set[str]] = []
        self._unsaved_reads: set[str] = set()
        self._first_changed: dict[str, int] | None = None
        self._before_rebuild: _Sums | None = None
        self._load()

    @property
    def is_whole(self) -> bool:
        """False from when the cache is found damaged until it is rebuilt. Meanwhile `by_model` and `total_between`
        give the sums from before, and `between` lacks requests."""
        return self._before_rebuild is None and not self._cache.is_damaged

    def begin_rebuild(self) -> None:
        """Call it once the cache has started over."""
        self._before_rebuild = self._before_rebuild or _Sums(self._tallies, self._period_totals)
        self._load()

    def end_rebuild(self) -> None:
        before, self._before_rebuild = self._before_rebuild, None
        for session in before.by_session.keys() | self._tallies.keys() if before else ():
            self._announce(session)

    def _load(self) -> None:
        self._windows: dict[str, int | None] = dict(self._cache.select("SELECT model, tokens FROM windows"))
        self._period_totals: dict[tuple[float, float, bool], Tally] = {}
        self._reads: dict[str, RequestsRead] = {}
        for session, data in self._cache.select("SELECT * FROM requests_read"):
            with contextlib.suppress(ValueError, TypeError):
                self._reads[session] = msgspec.msgpack.decode(data, type=RequestsRead)
        self.adopting = {}
        self._tallies = {}
        self._slots: dict[str, tuple[int, int]] = {}
        """For each session, two slots between which all of its tallies lie."""
        for session, model, first, last, *sums in sums_of_all_time(self._cache):
            self._tallies.setdefault(session, {})[model] = Tally(*sums)
            self._note_slots(session, first, last)

    def _note_slots(self, session: str, first: int, last: int) -> None:
        known = self._slots.get(session)
        self._slots[session] = (min(first, known[0]), max(last, known[1])) if known else (first, last)

    def note(self, session: str, seq: int, event: Event | None) -> None:
        """None withdraws the claim. Noting a claim twice is harmless, so a log may be folded again after a crash."""
        self._pending[session][seq] = None if event is None else claim_of(session, seq, event, self.prices)
        if session in self.adopting:
            self.adopting[session].add(seq)
        self._noted += 1
        if self._noted >= (_MOST_PENDING_IN_BULK if self._cache.is_busy else _MOST_PENDING):
            self.settle()

    def forget(self, session: str, after: int = 0) -> None:
        """Withdraws the session's claims from the line past `after` on."""
        if session in self._pending:
            self._pending[session] = {seq: claim for seq, claim in self._pending[session].items() if seq <= after}
        self._forgotten[session] = min(after, self._forgotten.get(session, after))
        if not after:
            self.adopting.pop(session, None)

    def note_priced(self, session: str, requests: Requests) -> None:
        """For a forwarded session. Its claims name no request, so they never compete with another session's."""
        self.forget(session, requests.after)
        self._pending[session] |= {item.seq: priced_claim(session, item) for item in requests.items}
        self._noted += len(requests.items)

    def forget_whole(self, session: str) -> None:
        """Withdraws the session's claims, and has a forwarded session's requests read from their start."""
        self.forget(session)
        self._reads.pop(session, None)
        self._unsaved_reads.add(session)

    def requests_read(self, session: str) -> RequestsRead:
        return self._reads.get(session) or RequestsRead(FilePosition(), "")

    def note_requests_read(self, session: str, read: RequestsRead) -> None:
        """It is saved together with the claims, so the two always agree."""
        self._reads[session] = read
        self._unsaved_reads.add(session)

    def settle_if_many(self) -> bool:
        """Returns whether enough claims were pending."""
        if are_many := self._noted >= _MOST_PENDING_IN_BULK:
            self.settle()
        return are_many

    async def adopt(self, session: str, claims: PricedClaims) -> None:
        """Writes a worker's claims a slice at a time. Await it straight after restoring the log that they are from."""
        time_slice = TimeSlice()
        self.forget(session, after=claims.lines)
        self.adopting[session] = noted_since = set[int]()
        for encoded in claims.slices:
            after, last, given = SLICE.decode(encoded)
            query = "SELECT seq FROM claims WHERE session = ? AND seq > ? AND seq <= ?"
            outdated = [seq for (seq,) in self._cache.select(query, session, after, last)]
            outdated += [seq for seq in self._pending[session] if after < seq <= last]
            claims_now = dict.fromkeys(outdated) | given
            self._pending[session] |= {seq: claim for seq, claim in claims_now.items() if seq not in noted_since}
            self._noted += len(claims_now)
            if self.settle_if_many():
                await time_slice.pause()
                if self.adopting.get(session) is not noted_since:
                    return  # the session was forgotten, or its log is being read anew
        del self.adopting[session]

    async def settle_in_slices(self) -> None:
        """Like `settle`, straight after deleting sessions: a long session's claims are withdrawn a slice at a time."""
        time_slice = TimeSlice()
        whole = [session for session, after in self._forgotten.items() if not after]
        long = {one: set[int]() for one in whole if total(self._tallies.get(one, {}).values()).requests > _MOST_PENDING}
        for session, marker in long.items():
            del self._forgotten[session]
            self.adopting[session] = marker  # a new session of this id removes the marker, and withdraws all the rest
        for session, marker in long.items():
            while self.adopting.get(session) is marker:
                found = self._cache.select(_SEQ_FROM_THE_END, session, _MOST_PENDING)
                self.forget(session, found[0][0] if found else 0)
                if not self.settle():
                    self.forget(session)
                await time_slice.pause()
        self.settle()
        await time_slice.pause()

    def sessions(self) -> list[str]:
        return list(self._tallies)

    def by_model(self, session: str) -> dict[str, Tally]:
        self.settle()
        return (self._before_rebuild.by_session if self._before_rebuild else self._tallies).get(session, {})

    def between(self, since: float, until: float, *, by_slot: bool, sessions: Collection[str] | None = None) -> Rows:
        """A quarter of an hour that lies only partly in the period has rows of its own."""
        self.settle()
        first, last, edges = split_at_slots(since, until)
        rows: Rows = []
        to_look_up = []
        for session in self._slots if sessions is None else filter(self._slots.__contains__, sessions):
            earliest, latest = self._slots[session]
            if first <= earliest and latest < last and not by_slot:
                rows += [(session, model, 0, *tally) for model, tally in self._tallies[session].items()]
            elif since - SLOT_SECONDS < latest and earliest < until:
                to_look_up.append(session)
        if to_look_up:
            rows += sums_of_slots(self._cache, first, last, to_look_up, by_slot=by_slot)
            for start, end in edges:
                rows += sums_within_slot(self._cache, slot_of(start), start, end, to_look_up, by_slot=by_slot)
        return rows

    def total_between(self, since: float, until: float, *, with_forwarded: bool = True) -> Tally:
        """The sum of all sessions. It is read once for a period, and from then on kept up to date in memory."""
        self.settle()
        key = since, until, with_forwarded
        if self._before_rebuild and key in self._before_rebuild.by_period:
            return self._before_rebuild.by_period[key]
        if key not in self._period_totals:
            self._period_totals = {period: tally for period, tally in self._period_totals.items() if period[1] > since}
            rows = self.between(since, until, by_slot=False)
            self._period_totals[key] = total(row[3:] for row in rows if with_forwarded or not is_forwarded(row[0]))
        return self._period_totals[key]

    def listed_window(self, model: str) -> int | None:
        """The model's context window in the price list. It is cached, so that a restart need not load the list."""
        if model not in self._windows:
            listed = self.prices.price_list.find(model)
            self._windows[model] = window = listed.window if listed else None
            self._cache.select("REPLACE INTO windows VALUES (?, ?)", model, window)
        return self._windows[model]

    def track_changes(self) -> set[str]:
        """Returns a set to which a session's id is added when its totals change. The caller empties it."""
        self._change_sets.append(changed := set[str]())
        return changed

    def track_claims(self) -> dict[str, int]:
        """For one caller. Returns a table of each session's lowest seq whose claim has changed, which it empties."""
        self._first_changed = {}
        return self._first_changed

    def counted_after(self, session: str, seq: int, limit: int) -> list[tuple[Any, ...]] | None:
        """Rows of seq, model, time, the four token counts, cost and `approximate`. None if the cache fails."""
        arguments = session, seq, limit
        return self._cache.attempt(lambda db: db.execute(_COUNTED, arguments).fetchall()) if self.settle() else None

    def settle(self) -> bool:
        """Writes the pending claims. If the cache refuses them, they stay pending and this returns False."""
        if not (self._pending or self._forgotten or self._unsaved_reads):
            return True
        self._noted = 0
        changes = self._cache.attempt(self._write)
        if changes is None:
            return False
        self._pending, self._forgotten, self._unsaved_reads = defaultdict(dict), {}, set()
        for (session, model, slot), change in changes.items():
            for (since, until, with_forwarded), tally in self._period_totals.items():
                if since - SLOT_SECONDS < slot < until and (with_forwarded or not is_forwarded(session)):
                    self._period_totals[since, until, with_forwarded] = tally.plus(change)
            self._note_slots(session, slot, slot)
            models = self._tallies.setdefault(session, {})
            models[model] = models.get(model, Tally()).plus(change)
            if not any(models[model]):
                del models[model]
        for session in {key[0] for key in changes}:
            self._announce(session)
        return True

    def _announce(self, session: str) -> None:
        for changed in self._change_sets:
            changed.add(session)
        self._on_change(session)

    def _write(self, db: sqlite3.Connection) -> dict[tuple[str, str, int], Tally]:
        """Returns what was added to the tally of each session, model and slot."""
        added: _ClaimsBySlot = defaultdict(list)
        withdrawn: _ClaimsBySlot = defaultdict(list)
        for claim, is_counted in write_claims(db, self._forgotten, self._pending, self.prices):
            (added if is_counted else withdrawn)[claim.session, claim.model, slot_of(claim.ts)].append(claim)
            if (first := self._first_changed) is not None:
                first[claim.session] = min(claim.seq, first.get(claim.session, claim.seq))
        summed = {key: _tally_of(claims) for key, claims in added.items()}
        for key, claims in withdrawn.items():
            summed[key] = summed.get(key, Tally()).plus(map(neg, _tally_of(claims)))
        add_to_tallies(db, summed)
        for session in self._unsaved_reads:
            db.execute("DELETE FROM requests_read WHERE session = ?", (session,))
            if read := self._reads.get(session):
                db.execute("INSERT INTO requests_read VALUES (?, ?)", (session, msgspec.msgpack.encode(read)))
        return summed


def _tally_of(claims: list[Claim]) -> Tally:
    tokens = (sum(map(count, claims)) for count in _TOKEN_COUNTS)
    costs = [claim.cost for claim in claims if claim.cost is not None]
    unpriced = sum(claim.size for claim in claims if claim.cost is None)
    approximate = sum(claim.size for claim in claims if claim.is_approximate)
    return Tally._make((len(claims), *tokens, sum(costs), len(costs), unpriced, approximate))
