"""All that the templates show of one session or family, gathered without reading more than one event of a log."""

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from board.core.event import Event
from board.core.status import State
from board.core.traits import Result
from board.registry import Registry
from board.rows import Row, row_of
from board.session import Session
from board.store.glance import PULSE_MINUTES
from board.web.pages.lineup import Family, asked_call, wait_seq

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
    state: State

    @cached_property
    def row(self) -> Row:
        return row_of(self.registry, self.session)

    @property
    def status(self) -> str:
        """The row's status, but for three kinds of rest that the owner should tell apart."""
        digest = self.session.digest
        if self.state.status in ("idle", "quiet", "ended") and digest.value("activity") == "error":
            return "failed"
        if self.state.status in ("idle", "quiet") and (digest.value("turn") or {}).get("outcome") == "interrupted":
            return "interrupted"
        if self.state.status == "quiet" and digest.value("activity") not in ("session", "idle", "report"):
            return "stalled"
        return self.state.status

    @property
    def line(self) -> tuple[str, str]:
        """The kind and summary of what it is doing, or of how it left off."""
        marks = self.session.digest.marks
        if self.state.summary:
            return "running", self.state.summary
        answer, doing = marks.get("answer"), marks.get("doing")
        if self.status in ("idle", "quiet", "ended") and answer and answer.is_after(marks.get("prompted")):
            return "message", answer.value
        kind, summary = (doing and doing.value) or self.session.digest.value("last") or ("other", "")
        return kind, summary

    @property
    def plan(self) -> list[dict[str, str]]:
        return self.session.digest.value("plan") or []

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
        digest = self.family.root.digest
        return {name: value for name in ("pane", "tty", "host") if (value := digest.value(name))}

    @property
    def changes(self) -> Changes:
        glances = [member.log.glance for member in self.family.states]
        hashes = [file for glance in glances for file in set(glance.file_hashes)]
        files = sum(glance.files for glance in glances) - (len(hashes) - len(set(hashes)))
        return Changes(files, sum(glance.added for glance in glances), sum(glance.removed for glance in glances))

    @property
    def verdict(self) -> Verdict | None:
        return _verdict(self.family.states)

    @property
    def sparkline(self) -> str:
        """An SVG path with a bar for each of the last minutes."""
        counts = [0] * PULSE_MINUTES
        minute = int(self.registry.clock() // 60)
        for member in self.family.states:
            age = max(0, minute - int((member.digest.time_of("last") or 0) // 60))
            for index, count in enumerate(member.log.glance.pulse[age:]):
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
    return member.session.digest.time_of("first") or math.inf, member.session.id


def _verdict(sessions: Collection[Session]) -> Verdict | None:
    edits = [(session.log.glance.edited_at, session.id) for session in sessions if session.log.glance.edited_at]
    runs = [(run.ts, session.id, run) for session in sessions if (run := session.log.glance.test)]
    if not runs:
        return Verdict("none") if edits else None
    ts, session_id, run = max(runs, key=lambda found: found[:2])
    passed = None if run.result is Result.UNSAID else run.result is Result.OK
    is_stale = run.is_before_edit or any(at and at >= ts and editor != session_id for at, editor in edits)
    word = "stale" if is_stale else {True: "passed", False: "failed", None: "unknown"}[passed]
    return Verdict(word, session_id, run.seq, passed)


def _bars(counts: Sequence[int]) -> str:
    """One scale for every row, and a square root so that a trickle still shows beside a flood."""
    heights = (min(_SPARK_HEIGHT, round(1 + 3.5 * math.sqrt(count))) if count else 0 for count in counts)
    return "".join(f"M{4 * index + 2} {_SPARK_HEIGHT}v-{height}" for index, height in enumerate(heights) if height)
