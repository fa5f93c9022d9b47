"""Builds whole sessions in a worker process, so that the event loop only has to append and adopt the result.

A worker plans and folds with the same code as the daemon, on a copy of the session. It writes no file. The daemon
adopts its work only if the session has not changed meanwhile: see `Ingest.adopt` and `Loader`.
"""

import contextlib
import functools
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from board.engine.change import Change, WriteMode
from board.engine.session import Session
from board.model.event import Event
from board.model.identity import Identity
from board.model.jsontext import encode_lines
from board.model.prices import Prices
from board.store.claim_collector import ClaimCollector, PricedClaims
from board.store.fold import LogSummary
from board.store.jsonl import Appended, reading
from board.store.log import LogContext, SessionLog
from board.store.price_file import PriceFiles
from board.store.saved_logs import LogSnapshot
from board.store.session_files import LOG_SUFFIX, hashed_stem, plain_stem
from board.system.config import Masking
from board.system.files import FileStamp


class BuildSettings(NamedTuple):
    """What a worker must know of the daemon in order to plan as the daemon would."""

    folder: Path
    masking: Masking
    own_rates: bytes
    """The `[prices]` settings as JSON, by which a worker keeps its price list from one job to the next."""
    launches: Mapping[str, Identity]
    now: float
    price_files: PriceFiles


class FoldedLog(NamedTuple):
    """A log's summary, timeline and priced usage, as a worker hands them over."""

    snapshot: LogSnapshot
    claims: PricedClaims


class BuiltSession(NamedTuple):
    """What a worker planned for one session, after the facts that its plan assumed."""

    session_id: str
    path: str
    stamp_before: FileStamp
    identity_before: Identity | None
    launches: Mapping[str, Identity]
    parents: set[str]
    """Every parent that the events name."""
    identity: Identity | None
    lines: bytes
    folded: FoldedLog


@functools.lru_cache(maxsize=1)
def _prices_for(own_rates: bytes, files: PriceFiles) -> Prices:
    files.prepare_tables()
    return Prices(msgspec.json.decode(own_rates), files.read_tables)


def fold_logs(logs: list[tuple[str, str, LogSnapshot | None]], settings: BuildSettings) -> list[FoldedLog | None]:
    """Takes each log's session id, path and last snapshot. Gives None for a log that cannot be read."""
    folded: list[FoldedLog | None] = []
    for session_id, path, snapshot in logs:
        claims = ClaimCollector(_prices_for(settings.own_rates, settings.price_files))
        log = SessionLog(path, LogSummary(session_id), LogContext(settings.masking.masker(), None, claims))
        if snapshot:
            log.restore(snapshot)
            claims.keep_up_to(log.timeline().lines)
        log.catch_up()
        is_read = log.read_error is None and log.summary.position.stamp != FileStamp()
        folded.append(FoldedLog(log.snapshot(), claims.priced(log.timeline().lines)) if is_read else None)
    return folded


class _LogInMemory(SessionLog):
    """A copy of a log file that can be appended to without touching the file."""

    content = b""
    stamp = FileStamp()

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], FileStamp]]:
        yield io.BytesIO(self.content), self.stamp


def log_path(session_id: str, settings: BuildSettings) -> Path:
    """Where the log lies, unless its name clashes with another's. `Ingest.adopt` checks that."""
    return settings.folder / ((plain_stem(session_id) or hashed_stem(session_id)) + LOG_SUFFIX)


class SessionBuilder:
    """A worker's copy of one session, as it is on disk now. Raises OSError if the log cannot be read."""

    def __init__(self, session_id: str, settings: BuildSettings) -> None:
        self._settings = settings
        self._masker = settings.masking.masker()
        self._claims = ClaimCollector(_prices_for(settings.own_rates, settings.price_files))
        path = log_path(session_id, settings)
        self.log = log = _LogInMemory(str(path), LogSummary(session_id), LogContext(self._masker, None, self._claims))
        with contextlib.suppress(FileNotFoundError), reading(log.path) as (file, log.stamp):
            log.content = file.read(log.stamp.size)
        log.catch_up()
        self._session = Session(session_id, settings.folder, path.name.removesuffix(LOG_SUFFIX), log)
        self._session.reload_identity(self._masker)

    def news_in(self, events: list[Event], mode: WriteMode) -> list[Event]:
        """The events that would change the session."""
        change = Change(self._session, mode, self._masker, self._settings.launches)
        return [event for event in events if change.plan(event, self._settings.now)]

    def build(self, events: list[Event], mode: WriteMode) -> BuiltSession | None:
        """None where the events add nothing."""
        session, log = self._session, self.log
        change = Change(session, mode, self._masker, self._settings.launches)
        for event in events:
            change.plan(event, self._settings.now)
        if not change.events:
            return None
        data, before = encode_lines(change.events), log.stamp
        log.content += data
        log.stamp = before._replace(size=len(log.content))
        log.fold_written(change.events, io.BytesIO(data).readlines(), Appended(len(data), log.stamp))
        parents = {event["parent"] for event in events if "parent" in event}
        folded = FoldedLog(log.snapshot(), self._claims.priced(log.timeline().lines))
        return BuiltSession(
            session.id,
            log.path,
            before,
            session.on_disk,
            self._settings.launches,
            parents,
            change.identity,
            data,
            folded,
        )
