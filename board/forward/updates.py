"""Decides what a receiver lacks of one session, from what it says that it holds."""

import hashlib
import os
from bisect import bisect_right
from collections.abc import Callable

import msgspec

from board.engine.engine import Engine
from board.engine.feed import FeedEntry, FeedPosition
from board.engine.registry import LIVE
from board.engine.session import Session
from board.forward.numbers import summary_in_numbers, without_folders
from board.forward.packing import Draft, Lines
from board.forward.settings import Sharing
from board.model.forwarding import (
    MAX_LINES,
    MAX_REQUESTS,
    Held,
    PricedRequest,
    Requests,
    Summary,
    Update,
    is_forwarded,
)
from board.model.jsontext import encode
from board.queries.local.summaries import Summaries

FEED = "forward"

_REQUEST_BYTES = 80
_REQUESTS_AT_ONCE = min(MAX_REQUESTS, 2000)
"""They are read from the ledger on the event loop."""
_OVERLAP = "Another session is also editing one of its files."


class NotYet(Exception):
    """What the session holds, or whether it is shared, is not known until more of the home has been read."""


class Source:
    """What outlasts a change of the settings: the feed's reader, and the notes on whose requests have changed."""

    def __init__(self, engine: Engine, summaries: Summaries, has_loaded: Callable[[], bool]) -> None:
        self.engine = engine
        self.summaries = summaries
        self.feed = engine.feed_reader(FEED)
        self.changed_claims = engine.registry.ledger.track_claims()
        self._has_loaded = has_loaded
        self._was_loaded = False

    @property
    def is_loaded(self) -> bool:
        """Whether the home's logs and the agents' files have all been read since the start."""
        self._was_loaded = self._was_loaded or self._has_loaded()
        return self._was_loaded


class Updates:
    """Drafts the updates for one receiver. A dry run records nothing in the feed."""

    def __init__(self, source: Source, sharing: Sharing, *, is_dry_run: bool = False) -> None:
        self._source = source
        self._registry, self._loader, self._feed = source.engine.registry, source.engine.loader, source.feed
        self._sharing = sharing
        self._is_dry_run = is_dry_run
        self._changed_claims = {} if is_dry_run else source.changed_claims
        self._agreed_requests: dict[str, str] = {}
        """The checksum under which the receiver held each session's requests, before the changes noted since."""
        self._unrecorded: dict[str, FeedPosition] = {}
        """A dry run's positions."""
        self._sent_live: set[str] = set()
        self.keeps_since: float | None = None
        self.has_holdings = False
        """Whether the receiver has said what it holds, so that a `held` of None means that it has nothing."""

    def is_shared(self, session: Session) -> bool:
        """A family goes whole or not at all, by its root's project."""
        if is_forwarded(session.id) or session.last_active < (self.keeps_since or 0):
            return False
        if not self._sharing.projects:
            return True
        project = self._registry.projects.of(self._registry.root_of(session))
        return project is not None and project.is_called(self._sharing.projects)

    def lacks_lines(self, session: Session, held: Held | None) -> bool:
        """A quick look, which opens no file. Until the receiver has answered, only lines that never went count."""
        sent = self._feed.position(session.id)
        if sent.log != session.log.summary.position:
            return True
        return (held.generation, held.lines) != (self._generation(sent), sent.lines) if held else self.has_holdings

    def was_sent_live(self, session_id: str) -> bool:
        return session_id in self._sent_live

    async def draft(self, session_id: str, held: Held | None, most_bytes: int) -> Draft | None:
        """None if the receiver is up to date. It takes at least one line, however long. Raises NotYet and OSError."""
        session = None if is_forwarded(session_id) else await self._current(session_id)
        if session is None or not self.is_shared(session):
            return self._farewell(session_id, held)
        if self._sharing.projects and self._registry.root_of(session).parent and not self._source.is_loaded:
            raise NotYet  # its parent's project decides
        if held and held.is_unwanted:
            return None
        position = self._position(session, held)
        generation = self._generation(position)
        if held is None or held.generation != generation:
            held = Held(session_id)
        update = Update(session_id, generation, held.lines + 1)
        summary = self._summary(session, position.lines)
        (self._sent_live.add if summary.status in LIVE else self._sent_live.discard)(session_id)
        encoded = encode(summary)
        if (checksum := _checksum(encoded)) != held.summary_checksum:
            update.summary, update.summary_checksum = summary, checksum
        update.requests = self._requests(session_id, held, position.lines, most_bytes // 2 // _REQUEST_BYTES + 1)
        size = len(encoded) + _REQUEST_BYTES * len(update.requests.items if update.requests else ())
        lines = self._lines(session, position, held.lines, most_bytes - size) if held.lines < position.lines else None
        if not (lines or update.summary or update.requests):
            return None
        has_more = held.lines + len(lines.seqs if lines else ()) < position.lines or session_id in self._changed_claims
        return Draft(update, lines, size + (lines.size if lines else 0), has_more)

    def note_stored(self, update: Update, held: Held | None) -> None:
        """Call it with each receipt, so that the next change of requests can build on this one."""
        if update.requests and held and held.requests_checksum == update.requests.checksum:
            self._agreed_requests[update.session] = held.requests_checksum

    async def _current(self, session_id: str) -> Session | None:
        """The session with all of its log read. Where nothing is new, this costs one `stat`."""
        session = self._registry.known(session_id)
        if (
            session is None
            or not session.log.is_current()
            or self._feed.position(session_id).log != session.log.summary.position
        ):
            await self._loader.load([session_id])
            session = self._registry.opened(session_id)
        if session and session.log.read_error:
            raise OSError(0, session.log.read_error)
        if session_id in self._registry.ledger.adopting or not self._registry.ledger.is_whole:
            raise NotYet
        return session if session and session.exists else None

    def _farewell(self, session_id: str, held: Held | None) -> Draft | None:
        self._agreed_requests.pop(session_id, None)
        self._changed_claims.pop(session_id, None)
        if held is None:
            if self._feed.position(session_id).generation and self._source.is_loaded and not self._is_dry_run:
                self._feed.acknowledge([FeedEntry(session_id, range(0), False, None)])
            return None
        if not (self._source.is_loaded and os.access(self._registry.folder, os.R_OK | os.X_OK)):
            raise NotYet
        return Draft(Update(session_id, is_gone=True), size=len(session_id))

    def _position(self, session: Session, held: Held | None) -> FeedPosition:
        """The feed records the position before its lines are sent. So a receiver that holds more lines than the record
        has lines that this home lost, as in a power cut, and must start over."""
        sent = self._unrecorded.get(session.id) or self._feed.position(session.id)
        is_ahead = held is not None and held.generation == self._generation(sent) and held.lines > sent.lines
        position = self._feed.end_of(session, FeedPosition() if is_ahead else sent)
        if self._is_dry_run:
            self._unrecorded[session.id] = position
        elif position != sent:
            self._feed.acknowledge([FeedEntry(session.id, range(0), False, position)])
        return position

    def _generation(self, position: FeedPosition) -> str:
        return f"{self._sharing.share}-{position.generation:x}"

    def _summary(self, session: Session, lines: int) -> Summary:
        summary = self._source.summaries.of(session, lines)
        self._registry.note_sent(session)
        if self._sharing.share != "all":
            return summary_in_numbers(summary)
        for warning in summary.warnings if self._sharing.projects else ():
            if warning.kind == "overlap":
                warning.text = _OVERLAP  # the usual text names a session that may not be shared
        return summary

    def _lines(self, session: Session, position: FeedPosition, after: int, most_bytes: int) -> Lines:
        self._registry.in_use.add(session)
        timeline = session.log.timeline()
        fitting = bisect_right(timeline.ends, timeline.ends[after] + most_bytes) - 1
        last = min(position.lines, after + MAX_LINES, max(after + 1, fitting))
        ends, seqs = timeline.ends[after : last + 1], timeline.seqs[after + 1 : last + 1]
        return Lines(session.log.path, position.log, ends, seqs, session.log.summary.own_from)

    def _requests(self, session_id: str, held: Held, lines: int, most: int) -> Requests | None:
        """The checksum covers only the totals by model, which are in memory. So all requests go again whenever it is
        not known what has changed since the receiver's copy, and there is any sign that something has."""
        ledger, most = self._registry.ledger, min(most, _REQUESTS_AT_ONCE)
        totals = sorted((model, *tally) for model, tally in ledger.by_model(session_id).items())
        checksum = _checksum(encode([(self._model(model), *tally) for model, *tally in totals])) if totals else ""
        first_changed = self._changed_claims.pop(session_id, None)
        is_agreed = self._agreed_requests.pop(session_id, None) == held.requests_checksum
        is_same = checksum == held.requests_checksum
        if is_same and (not totals or (first_changed is None and (is_agreed or held.lines == lines))):
            self._agreed_requests[session_id] = checksum
            return None
        after = first_changed - 1 if is_agreed and first_changed else 0
        claims = ledger.counted_after(session_id, after, most + 1)
        if claims is None:
            raise NotYet
        if len(claims) > most:
            self._changed_claims[session_id] = claims.pop()[0]
            checksum = f"{checksum}-{claims[-1][0]}"
        items = msgspec.convert(claims, list[PricedRequest], strict=False)
        for item in items:
            item.model = self._model(item.model)
        return Requests(checksum, items, after, held.requests_checksum if after else "")

    def _model(self, model: str) -> str:
        return model if self._sharing.share == "all" else without_folders(model)


def _checksum(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
