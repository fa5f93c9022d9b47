"""How forwarding is doing, and the same in words for `board forward`, `board doctor` and the page."""

from collections.abc import Iterator

import msgspec

from board.forward.settings import Sharing
from board.model.finding import Finding, first_few
from board.model.forwarding import Share
from board.model.text import counted

_NOTED_FROM_SECONDS = 2


class ForwardingStatus(msgspec.Struct, rename="camel"):
    """docs/forwarding.md describes each field. It never holds the token."""

    url: str
    share: Share
    projects: tuple[str, ...]
    is_running: bool = True
    owner: str | None = None
    behind: int = 0
    lag: float = 0
    is_checking: bool = False
    failure: str | None = None
    failing_for: float = 0
    mend: str | None = None
    refused: dict[str, str] = {}


def findings_of(status: ForwardingStatus) -> Iterator[Finding]:
    """The gravest comes first."""
    owner = f" as {status.owner}" if status.owner else ""
    what = f"Forwarding {Sharing(status.share, status.projects)} to {status.url}{owner}"
    is_exact = status.is_running and status.owner
    behind = f"{'' if is_exact else 'at least '}{counted(status.behind, 'session')} behind"
    lag = f"{behind}, by up to {_duration(status.lag)}" if status.lag >= _NOTED_FROM_SECONDS else behind
    if status.failure:
        text = f"Forwarding to {status.url} has been held up for {_duration(status.failing_for)}: {status.failure}."
        mend = status.mend or "Nothing is lost. It catches up by itself once the other board answers."
        yield Finding("problem", text + (f" It is {behind}." if status.behind else ""), mend)
    refusals = [
        Finding("problem", f"The session {session_id} is not forwarded: {reason}.", "It is tried again by itself.")
        for session_id, reason in status.refused.items()
    ]
    yield from first_few(refusals, "sessions that are not forwarded")
    if not status.is_running:
        text = f"{what} once the board runs" + (f": {behind}." if status.behind else ".")
        yield Finding("note", text, "Start it with `board`.")
    elif status.failure:
        yield Finding("note", f"{what}.")
    elif status.behind:
        yield Finding("note" if status.lag >= _NOTED_FROM_SECONDS else "ok", f"{what}: {lag}.")
    elif status.is_checking:
        yield Finding("ok", f"{what}: checking what the other board has.")
    else:
        yield Finding("ok", f"{what}: {'all else is' if status.refused else 'it is'} up to date.")


def _duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(int(seconds // size), unit)
    return counted(int(seconds), "second")
