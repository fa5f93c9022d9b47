"""Warnings about live sessions. Each follows from facts and the clock, never from wording, and so clears by itself."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.status import StatusInfo

FAILURES_IN_A_ROW = 3
SILENT_AFTER = 5 * 60
SAME_FILE_WITHIN = 15 * 60

_BUSY = ("working", "waiting")
_NAMED = 3
_MOST_COMPARED = 8  # the editors that were active last, so that a crowd on one file does not cost its square

_File = tuple[str | None, str]
"""A host and a path."""


class Notice(NamedTuple):
    kind: str
    text: str


class Warnings:
    def __init__(self, registry: Registry) -> None:
        self._state_of = registry.status_of
        self._descendants_of = registry.descendants
        self.changed = registry.track_changes()
        registry.warnings_of = self.warnings
        self._edited: dict[Session, list[_File]] = {}
        self._editors: defaultdict[_File, dict[Session, float]] = defaultdict(dict)

    def warnings(self, session: Session, state: StatusInfo, now: float) -> list[Notice]:
        self.catch_up(now)
        if state.status in ("quiet", "ended"):
            return []
        notices = []
        failures, call = session.log.stats.failing or (0, "")
        if state.status in _BUSY and failures >= FAILURES_IN_A_ROW:
            notices.append(Notice("failing", f"The same call failed {failures} times in a row: {call}"))
        if state.status == "working" and (silence := self._silence(session, state, now)) >= SILENT_AFTER:
            notices.append(Notice("silent", f"Working, but silent for {silence // 60:.0f} minutes."))
        return notices + list(self._overlaps(session, state, now))

    def catch_up(self, now: float) -> None:
        """Brings the index of who edited what level with the sessions that changed."""
        while self.changed:
            session = self.changed.pop()
            for file in self._edited.pop(session, ()):
                del self._editors[file][session]
                if not self._editors[file]:
                    del self._editors[file]
            if now - session.last_active < SAME_FILE_WITHIN and session.log.stats.recent_files:
                host, folder = session.state.host, session.state.cwd or ""
                oldest_first = reversed(session.log.stats.recent_files)
                edits = {(host, _absolute(folder, path)): ts for ts, path in oldest_first}
                self._edited[session] = list(edits)
                for file, ts in edits.items():
                    self._editors[file][session] = ts

    def _silence(self, session: Session, state: StatusInfo, now: float) -> float:
        silence = now - max(session.last_active, state.since)
        if silence < SILENT_AFTER:
            return silence
        subagents = self._descendants_of(session)
        if any(self._state_of(subagent).status in _BUSY for subagent in subagents):
            return 0  # it waits for them, and they have warnings of their own
        return min([silence, *(now - subagent.last_active for subagent in subagents)])

    def _overlaps(self, session: Session, state: StatusInfo, now: float) -> Iterator[Notice]:
        shared: dict[Session, list[str]] = {}
        is_rival: dict[Session, bool] = {session: False}
        for file in self._edited.get(session, ()):
            editors = self._editors[file]
            if now - editors[session] >= SAME_FILE_WITHIN:
                continue
            for other, ts in islice(reversed(editors.items()), _MOST_COMPARED):
                if other not in is_rival:
                    is_rival[other] = self._are_rivals(session, state, other)
                if is_rival[other] and now - ts < SAME_FILE_WITHIN:
                    shared.setdefault(other, []).append(posixpath.basename(file[1]))
        rivals = sorted(shared, key=lambda other: other.id)
        for other in rivals[:_NAMED]:
            yield Notice("overlap", f"{other.label} is also editing {_listed(sorted(shared[other]))}.")
        if len(rivals) > _NAMED:
            yield Notice("overlap", "So are others.")

    def _are_rivals(self, session: Session, state: StatusInfo, other: Session) -> bool:
        """Handing a file to one's own subagent is no clash, and a subagent at rest will not come back to it."""
        statuses = {session: state.status, other: self._state_of(other).status}
        return (
            any(status in _BUSY for status in statuses.values())
            and all(status in _BUSY or (status == "idle" and not one.parent) for one, status in statuses.items())
            and not (other.parent and other in self._descendants_of(session))
            and not (session.parent and session in self._descendants_of(other))
        )


def _absolute(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    return posixpath.normpath(path if path[1:3] == ":/" else posixpath.join(folder.replace("\\", "/"), path))


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {rest} more" if rest > 0 else "")
