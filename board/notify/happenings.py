"""What the owner can be told of. Waits and finishes follow from the same functions as the page's alerts."""

import hashlib
from collections.abc import Iterator

import msgspec

from board.engine.session import Session
from board.model.jsontext import encode
from board.model.status import DIALOG_SHOWS_WITHIN_SECONDS
from board.queries.local.attention import FamilyStatus, awaited_call_seq, turn_of, wait_seq
from board.queries.results.rows import Row
from board.system.notify_settings import HappeningType

FINISHES: tuple[HappeningType, ...] = ("failed", "died", "done")
CROSSINGS: tuple[HappeningType, ...] = ("budget", "limit")

_RESET_DRIFT_SECONDS = 600


class Happening(msgspec.Struct, frozen=True, omit_defaults=True):
    """One wait, finish, warning or crossing. It is stored, so it holds nobody's words."""

    type: HappeningType
    session: str | None
    at: float
    """When it began. For a warning or a crossing, the last activity before it was noticed."""
    key: str | int | None = None
    """The seq of a wait's call or of a finish's turn, a warning's kind, or a checksum of a crossing's id."""
    seq: int | None = None
    """The event that says what the wait is for, or how the turn ended."""
    is_from_process: bool = False
    """Whether only the agent's process tells of it, and no event that the agent sent."""
    resets_at: float | None = None
    """For a plan's limit, when its window ends."""

    @property
    def id(self) -> str:
        return "msg_" + checksum(self.type, self.session, self.at, self.key, self.seq)

    def repeats(self, earlier: "Happening", is_still_open: bool) -> bool:
        """Whether this is an earlier happening of the same session, seen again.

        A hook, a transcript and a process may each tell of one happening, with other times and events.
        """
        if self.type != earlier.type:
            return False
        if self.type in FINISHES:
            return self.key == earlier.key or self.at <= earlier.at
        if self.type in CROSSINGS:
            is_same_window = abs((self.resets_at or 0) - (earlier.resets_at or 0)) <= _RESET_DRIFT_SECONDS
            return self.key == earlier.key and is_same_window
        if self.type == "warning":
            return self.key == earlier.key and (is_still_open or self.at == earlier.at)
        if self.seq and earlier.seq:
            return self.seq == earlier.seq or (is_still_open and self.key is not None and self.key == earlier.key)
        is_second_source = is_still_open and self.is_from_process != earlier.is_from_process
        return abs(self.at - earlier.at) <= (DIALOG_SHOWS_WITHIN_SECONDS if is_second_source else 0)


def checksum(*values: object) -> str:
    return hashlib.sha256(encode(values)).hexdigest()[:24]


def waits_and_finish(family: FamilyStatus, member: Session) -> Iterator[Happening]:
    """A subagent's wait counts, but its finish does not. A turn that was interrupted, or just went quiet, is none."""
    status = family.statuses[member]
    if family.is_dismissed:
        return
    if status.status == "waiting":
        seq = wait_seq(member, status)
        is_from_process = seq is None and not member.questions
        yield Happening("waiting", member.id, status.since, awaited_call_seq(member, status), seq, is_from_process)
    outcome, at = family.outcome, family.finished_at
    if member is family.root and family.group == "done" and outcome and outcome != "interrupted" and at is not None:
        if member.forwarded and at <= member.forwarded.record.history_until:
            return
        yield Happening(outcome, member.id, at, turn_of(member), _last_word(member, outcome), outcome == "died")


def warnings(row: Row) -> Iterator[Happening]:
    """A budget has a type of its own, so its warning would tell the owner twice."""
    for kind in sorted({warning["kind"] for warning in row["warnings"]} - {"budget"}):
        yield Happening("warning", row["id"], row["last"] or 0, kind)


def _last_word(session: Session, outcome: str) -> int | None:
    state = session.state
    if session.forwarded and (session.forwarded.summary.share, session.forwarded.summary.lines) != (
        "all",
        session.log.lines,
    ):
        return None  # its words were withheld, or have not all come
    if outcome == "done":
        return state.answer.seq if state.answer and state.answer.is_after(state.last_prompt) else None
    if outcome == "failed" and (state.doing is None or state.doing.value["kind"] != "error") and state.stated_outcome:
        return state.stated_outcome.seq
    return state.doing.seq if state.doing else None
