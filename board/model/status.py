"""A session's status, from its state, the clock and what is known of its process."""

import math
from typing import Literal, NamedTuple

from board.model.state import OpenCall, SessionState, Wait

Status = Literal["waiting", "working", "idle", "quiet", "ended"]

STATUSES: tuple[Status, ...] = ("waiting", "working", "idle", "quiet", "ended")
QUIET_AFTER = 15 * 60
QUIET_AFTER_WAITING = 24 * 60 * 60
DIALOG_SHOWS_WITHIN_SECONDS = 2

AT_REST = frozenset({"session", "idle", "report", "error"})


class StatusInfo(NamedTuple):
    """A status, and since when the session has had it."""

    status: Status
    since: float
    summary: str | None = None
    """What the session waits for, or the live line of what it is running."""


class Presence(NamedTuple):
    """The agent's process is alive. Some agents also say what status they are in."""

    reported: StatusInfo | None = None
    advice: str | None = None
    """For a wait that may have lost its terminal: what is known, and how to get back to it."""


def own_status(state: SessionState, live: StatusInfo | None, presence: Presence | None, now: float) -> StatusInfo:
    """The status of this session alone. `Registry.status_of` also counts its subagents."""
    current = live or _logged_status(state, now)
    if current.status == "ended":
        return current
    last_heard = max(current.since, state.active_at or 0)
    if presence is None:
        limit = QUIET_AFTER_WAITING if current.status == "waiting" else QUIET_AFTER
        return StatusInfo("quiet", last_heard) if now - last_heard >= limit else current
    reported = presence.reported
    if reported and reported.status == "idle" and state.activity_kind in AT_REST:
        return current  # the log may know of background work, which the process does not report
    if reported and reported.status == "waiting" and _has_dialog_closed(state, reported.since):
        return current  # the agent's report is read only now and then, so the log hears of an answer first
    # An agent may write a call's transcript line after it has opened the dialog for it.
    if reported and reported.status != current.status and (reported.since > last_heard or reported.status == "waiting"):
        call = running_call(state)
        return reported._replace(summary=call.summary) if call and reported.status != "idle" else reported
    return current


def is_mid_turn(state: SessionState, live: StatusInfo | None, reported: StatusInfo | None) -> bool:
    """Whether the agent was working or waiting when it was last heard of, however long ago that was.

    A server or watcher that a finished turn left in the background does not count.
    """
    return own_status(state, live, Presence(reported), math.inf).status in ("working", "waiting")


def hold_up(state: SessionState, status: StatusInfo) -> str | None:
    """Why a working session cannot go on for now, such as a rate limit. Any later activity ends that."""
    held, activity = state.held_up, state.activity
    is_current = held and activity and held.seq == activity.seq and status.since <= held.ts
    return held.value if held and is_current and status.status == "working" else None


def running_call(state: SessionState) -> OpenCall | None:
    """The newest call of this turn that has no result."""
    call = max(state.open_calls.values(), key=lambda call: (call.ts, call.seq), default=None)
    turn = state.turn
    return call if call and (turn is None or (call.ts, call.seq) > (turn.ts, turn.seq)) else None


def _is_answered(wait: Wait, state: SessionState) -> bool:
    """For a wait that names its call."""
    call = state.open_calls.get(wait["call"] or "")
    return call is None or call.started is not None or wait["duration"] is not None


def _has_dialog_closed(state: SessionState, opened: float) -> bool:
    """Whether the log shows the end of the dialog that opened at this time."""
    turn, wait = state.turn, state.wait
    if turn and turn.ts >= opened and turn.value.get("outcome") == "interrupted":
        return True
    if wait is None or not wait.value["call"] or not _is_answered(wait.value, state):
        return False
    return opened <= wait.ts + max(wait.value["duration"] or 0, DIALOG_SHOWS_WITHIN_SECONDS)


def _logged_status(state: SessionState, now: float) -> StatusInfo:
    activity = state.activity
    if activity is None:
        return StatusInfo("idle", state.last_at or 0)
    wait = state.wait
    if wait and wait.is_after(state.turn):
        # A wait for one call lasts until that call runs or ends, whatever else the model streams meanwhile.
        is_over = _is_answered(wait.value, state) if wait.value["call"] else wait.seq != activity.seq
        if not is_over:
            return StatusInfo("waiting", wait.ts, wait.value["summary"])
    if activity.value == "end":
        return StatusInfo("ended", activity.ts)
    if activity.value in AT_REST:
        # Background work that says nothing for this long is a server or a watcher, and will never finish.
        has_background_work = state.turn and state.turn.value.get("background") and now - activity.ts < QUIET_AFTER
        return StatusInfo("working" if has_background_work else "idle", activity.ts)
    if call := running_call(state):
        return StatusInfo("working", call.started or call.ts, call.summary)
    return StatusInfo("working", activity.ts)
