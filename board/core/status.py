"""A session's status, from its digest, the clock and what is known of its process."""

from typing import Literal, NamedTuple

from board.core.digest import Digest, OpenCall

Status = Literal["waiting", "working", "idle", "quiet", "ended"]

STATUSES: tuple[Status, ...] = ("waiting", "working", "idle", "quiet", "ended")
QUIET_AFTER = 15 * 60
QUIET_AFTER_WAITING = 24 * 60 * 60

AT_REST = frozenset({"session", "idle", "report", "error"})


class State(NamedTuple):
    status: Status
    since: float
    summary: str | None = None
    """What it waits for, or the live line of what it is running."""


class Presence(NamedTuple):
    """The agent's process is alive. Some agents also say what state they are in."""

    state: State | None = None


def own_state(digest: Digest, live: State | None, presence: Presence | None, now: float) -> State:
    """Leaves subagents aside."""
    state = live or _logged_state(digest, now)
    if state.status == "ended":
        return state
    heard = max(state.since, digest.time_of("activity") or 0)
    if presence is None:
        limit = QUIET_AFTER_WAITING if state.status == "waiting" else QUIET_AFTER
        return State("quiet", heard) if now - heard >= limit else state
    told = presence.state
    if told and told.status == "idle" and digest.value("activity") in AT_REST:
        return state  # the log also knows of background work
    # Claude Code may write a call's transcript line after it has opened the dialog for it.
    if told and told.status != state.status and (told.since > heard or told.status == "waiting"):
        call = running_call(digest)
        return told._replace(summary=call.summary) if call and told.status != "idle" else told
    return state


def running_call(digest: Digest) -> OpenCall | None:
    """The newest call of this turn that has no result."""
    call = max(digest.open_calls.values(), key=lambda call: (call.ts, call.seq), default=None)
    turn = digest.marks.get("turn")
    return call if call and (turn is None or (call.ts, call.seq) > (turn.ts, turn.seq)) else None


def _logged_state(digest: Digest, now: float) -> State:
    activity = digest.marks.get("activity")
    if activity is None:
        return State("idle", digest.time_of("last") or 0)
    wait = digest.marks.get("wait")
    if wait and wait.is_after(digest.marks.get("turn")):
        # A wait for one call lasts until that call runs or ends, whatever else the model streams meanwhile.
        call = digest.open_calls.get(wait.value["call"])
        if (call is not None and call.started is None) if wait.value["call"] else wait.seq == activity.seq:
            return State("waiting", wait.ts, wait.value["summary"])
    if activity.value == "end":
        return State("ended", activity.ts)
    if activity.value in AT_REST:
        # Background work that says nothing for this long is a server or a watcher, and will never finish.
        has_background_work = digest.value("turn").get("background") and now - activity.ts < QUIET_AFTER
        return State("working" if has_background_work else "idle", activity.ts)
    if call := running_call(digest):
        return State("working", call.started or call.ts, call.summary)
    return State("working", activity.ts)
