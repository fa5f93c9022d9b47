"""All that the templates show of one session or family, gathered without reading more than one event of a log."""

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.event_codes import Result
from board.model.status import StatusInfo
from board.queries.attention import Family, asked_call, wait_seq
from board.queries.rows import Row, row_of
from board.store.stats import SPARKLINE_MINUTES

_SUBAGENTS_SHOWN = 8
_SPARK_HEIGHT = 18


class Changes(NamedTuple):
    files: int
    added: int
    removed: int


class Verdict(NamedTuple):
    """Of the last test run: passed, failed, unknown, stale (edited since), or none (edited and never tested)."""

    word: str
    session_id: str | None = None
    seq: int | None = None
    run_passed: bool | None = None


@dataclass
class Member:
    registry: Registry
    session: Session
    state: StatusInfo

    @cached_property
    def row(self) -> Row:
        return row_of(self.registry, self.session)

    @property
    def status(self) -> str:
        """The row's status, but for three kinds of rest that the owner should tell apart."""
        logged = self.session.state
        if self.state.status in ("idle", "quiet", "ended") and logged.activity_kind == "error":
            return "failed"
        if self.state.status in ("idle", "quiet") and logged.was_interrupted:
            return "interrupted"
        if self.state.status == "quiet" and logged.activity_kind not in ("session", "idle", "report"):
            return "stalled"
        return self.state.status

    @property
    def line(self) -> tuple[str, str]:
        """The kind and summary of what it is doing, or of how it left off."""
        logged = self.session.state
        if self.state.summary:
            return "running", self.state.summary
        answer, doing = logged.answer, logged.doing or logged.last
        if self.status in ("idle", "quiet", "ended") and answer and answer.is_after(logged.last_prompt):
            return "message", answer.value
        return (doing.value["kind"], doing.value["summary"]) if doing else ("other", "")

    @property
    def plan(self) -> list[dict[str, str]]:
        return self.session.state.plan or []

    @cached_property
    def ask(self) -> Event:
        """What a waiting session waits for."""
        if self.session.questions:
            shown = self.session.questions[0].shown
            return {"summary": self.state.summary} | ({"cmd": shown.command} if shown.command else {})
        seq = wait_seq(self.session, self.state) or asked_call(self.session, self.state)
        return event_at(self.registry, self.session, seq) or {"summary": self.state.summary or "waits for you"}


@dataclass
class Card:
    registry: Registry
    family: Family

    @cached_property
    def members(self) -> dict[Session, Member]:
        return {member: Member(self.registry, member, state) for member, state in self.family.states.items()}

    @property
    def root(self) -> Member:
        return self.members[self.family.root]

    @property
    def waiting(self) -> list[Member]:
        return [self.members[member] for member in self.family.waiting]

    @property
    def busy_subagents(self) -> tuple[list[Member], list[Member]]:
        """Those in view, and those folded away so that the next row is too. One that waits is always in view."""
        room = max(0, _SUBAGENTS_SHOWN - len(waiting := self._subagents("waiting")))
        working = sorted(self._subagents("working"), key=_begun)
        return sorted(waiting + working[:room], key=_begun), working[room:]

    @property
    def resting_subagents(self) -> tuple[list[Member], int]:
        """The latest, and how many there are."""
        resting = sorted(self._subagents("idle", "quiet", "ended"), key=_begun)
        return resting[-_SUBAGENTS_SHOWN:], len(resting)

    @property
    def place(self) -> dict[str, str]:
        """Where its terminal is. A subagent asks in its parent's."""
        logged = self.family.root.state
        return {
            name: value for name, value in (("pane", logged.pane), ("tty", logged.tty), ("host", logged.host)) if value
        }

    @property
    def changes(self) -> Changes:
        glances = [member.log.stats for member in self.family.states]
        hashes = [file for stats in glances for file in set(stats.file_hashes)]
        files = sum(stats.files for stats in glances) - (len(hashes) - len(set(hashes)))
        return Changes(files, sum(stats.added for stats in glances), sum(stats.removed for stats in glances))

    @property
    def verdict(self) -> Verdict | None:
        return _verdict(self.family.states)

    @property
    def sparkline(self) -> str:
        """An SVG path with a bar for each of the last minutes."""
        counts = [0] * SPARKLINE_MINUTES
        minute = int(self.registry.clock() // 60)
        for member in self.family.states:
            age = max(0, minute - int((member.state.last_at or 0) // 60))
            for index, count in enumerate(member.log.stats.events_per_minute[age:]):
                counts[index] += count
        return _bars(counts)

    def _subagents(self, *statuses: str) -> list[Member]:
        return [member for member in list(self.members.values())[1:] if member.state.status in statuses]


def event_at(registry: Registry, session: Session, seq: int | None) -> Event | None:
    """None also where the log has just been replaced or cannot be read."""
    with contextlib.suppress(OSError):
        if seq and registry.opened(session.id) is session and session.log.timeline().has(seq):
            return session.log.read([seq])[0]
    return None


def _begun(member: Member) -> tuple[float, str]:
    return member.session.state.started_at or math.inf, member.session.id


def _verdict(sessions: Collection[Session]) -> Verdict | None:
    edits = [(session.log.stats.edited_at, session.id) for session in sessions if session.log.stats.edited_at]
    runs = [(run.ts, session.id, run) for session in sessions if (run := session.log.stats.test)]
    if not runs:
        return Verdict("none") if edits else None
    ts, session_id, run = max(runs, key=lambda found: found[:2])
    passed = None if run.result is Result.UNKNOWN else run.result is Result.OK
    is_stale = run.is_before_edit or any(at and at >= ts and editor != session_id for at, editor in edits)
    word = "stale" if is_stale else {True: "passed", False: "failed", None: "unknown"}[passed]
    return Verdict(word, session_id, run.seq, passed)


def _bars(counts: Sequence[int]) -> str:
    """One scale for every row, and a square root so that a trickle still shows beside a flood."""
    heights = (min(_SPARK_HEIGHT, round(1 + 3.5 * math.sqrt(count))) if count else 0 for count in counts)
    return "".join(f"M{4 * index + 2} {_SPARK_HEIGHT}v-{height}" for index, height in enumerate(heights) if height)
