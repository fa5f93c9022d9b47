"""A row's warnings. Each follows from facts and the clock, never from wording, so it clears when its cause ends."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from board.agents.catalog import context_rules
from board.engine.change_sets import taken
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.context import compaction_warning
from board.model.status import StatusInfo, hold_up
from board.queries.forwarded import warnings_of
from board.queries.local.budgets import Budgets
from board.queries.local.context import context_of
from board.queries.results.rows import RowWarning

FAILURES_IN_A_ROW = 3
SILENT_AFTER = 5 * 60
SAME_FILE_WITHIN = 15 * 60

_BUSY = ("working", "waiting")
_MAX_NAMED = 3
_MAX_TITLE_CHARS = 60
_MAX_COMPARED = 8  # only a file's latest editors, or the cost would grow with the square of their number

_File = tuple[str | None, str, str | None]
"""A host and a path, and the project if the path is relative to an unknown folder."""


class Warnings:
    """Warns of live sessions that keep failing, have gone silent, edit the same file as another, or run out of room."""

    def __init__(self, registry: Registry, budgets: Budgets) -> None:
        self._budgets = budgets
        self._ledger = registry.ledger
        self._status_of = registry.status_of
        self._title_of = registry.title
        self._descendants_of = registry.descendants
        self._changed = registry.track_changes(lambda most: self._index_edits(registry.clock(), most))
        self._edited: dict[Session, list[_File]] = {}
        self._editors: defaultdict[_File, dict[Session, float]] = defaultdict(dict)

    def of(self, session: Session, status: StatusInfo, now: float) -> list[RowWarning]:
        """A forwarded session has the warnings that its home gave it, and causes none here."""
        if session.forwarded:
            return warnings_of(session.forwarded.summary)
        self._index_edits(now)
        if status.status in ("quiet", "ended"):
            return list(self._budgets.warnings(session, is_live=False))
        warnings = []
        failures, call = session.log.stats.failing or (0, "")
        if status.status in _BUSY and failures >= FAILURES_IN_A_ROW:
            warnings.append(RowWarning(kind="failing", text=f"The same call failed {failures} times in a row: {call}"))
        if status.status == "waiting" and session.presence and session.presence.advice:
            warnings.append(RowWarning(kind="detached", text=session.presence.advice))
        if reason := hold_up(session.state, status):
            warnings.append(RowWarning(kind="heldUp", text=f"Held up: {reason}"))
        if status.status == "working" and (silence := self._silence(session, status, now)) >= SILENT_AFTER:
            warnings.append(RowWarning(kind="silent", text=f"Working, but silent for {silence // 60:.0f} minutes."))
        context = context_of(session, self._ledger)
        will_go_on = status.status in _BUSY or not session.parent
        if context and will_go_on and (text := compaction_warning(context, context_rules(session.state.source))):
            warnings.append(RowWarning(kind="context", text=text))
        return [*warnings, *self._overlaps(session, status, now), *self._budgets.warnings(session, is_live=True)]

    def _index_edits(self, now: float, most: int | None = None) -> None:
        """Updates the index of recently edited files, for the sessions that have changed."""
        for session in taken(self._changed, most):
            for file in self._edited.pop(session, ()):
                del self._editors[file][session]
                if not self._editors[file]:
                    del self._editors[file]
            is_recent = now - session.last_active < SAME_FILE_WITHIN
            if is_recent and not session.forwarded and (recent_files := session.log.stats.recent_files):
                host, folder = session.state.host, session.state.cwd or ""
                paths = {_absolute(folder, path): ts for ts, path in reversed(recent_files)}
                edits = {
                    (host, path, None if _is_absolute(path) else session.project): ts for path, ts in paths.items()
                }
                self._edited[session] = list(edits)
                for file, ts in edits.items():
                    self._editors[file][session] = ts

    def _silence(self, session: Session, status: StatusInfo, now: float) -> float:
        silence = now - max(session.last_active, status.since)
        if silence < SILENT_AFTER:
            return silence
        subagents = self._descendants_of(session)
        if any(self._status_of(subagent).status in _BUSY for subagent in subagents):
            return 0  # the session is waiting for its subagents, which have warnings of their own
        return min([silence, *(now - subagent.last_active for subagent in subagents)])

    def _overlaps(self, session: Session, status: StatusInfo, now: float) -> Iterator[RowWarning]:
        shared: dict[Session, list[str]] = {}
        may_conflict: dict[Session, bool] = {session: False}
        for file in self._edited.get(session, ()):
            editors = self._editors[file]
            if now - editors[session] >= SAME_FILE_WITHIN:
                continue
            for other, ts in islice(reversed(editors.items()), _MAX_COMPARED):
                if other not in may_conflict:
                    may_conflict[other] = self._may_conflict(session, status, other)
                if may_conflict[other] and now - ts < SAME_FILE_WITHIN:
                    shared.setdefault(other, []).append(posixpath.basename(file[1]))
        others = sorted(shared, key=lambda other: other.id)
        for other in others[:_MAX_NAMED]:
            text = f"{self._describe(other)} is also editing {_listed(sorted(shared[other]))}."
            yield RowWarning(kind="overlap", text=text)
        if len(others) > _MAX_NAMED:
            yield RowWarning(kind="overlap", text="So are others.")

    def _describe(self, session: Session) -> str:
        """A label such as `You · 1f3a9c2e` does not tell the owner which session is meant."""
        title, branch = self._title_of(session), session.state.branch
        if title and len(title) > _MAX_TITLE_CHARS:
            title = title[: _MAX_TITLE_CHARS - 1].rstrip() + "…"
        place = " ".join(filter(None, (session.project and f"in {session.project}", branch and f"on {branch}")))
        about = ", ".join(filter(None, (title and f"“{title}”", place)))
        return f"{session.label} ({about})" if about else session.label

    def _may_conflict(self, session: Session, status: StatusInfo, other: Session) -> bool:
        """A session does not conflict with its own subagents, nor with an idle subagent, which will not edit again."""
        statuses = {session: status.status, other: self._status_of(other).status}
        return (
            any(status in _BUSY for status in statuses.values())
            and all(status in _BUSY or (status == "idle" and not one.parent) for one, status in statuses.items())
            and not (other.parent and other in self._descendants_of(session))
            and not (session.parent and session in self._descendants_of(other))
        )


def damage_warnings(session: Session) -> list[RowWarning]:
    return [RowWarning(kind="damage", text=text) for text in session.damage()]


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def _absolute(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    return posixpath.normpath(path if _is_absolute(path) else posixpath.join(folder.replace("\\", "/"), path))


def _listed(names: list[str]) -> str:
    rest = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
