"""`losses.json`: when the home could not be written, and which events were refused and have not come again.

The file must be written while the disk is full. So it takes its whole size while there is room, and is then
overwritten in place. It holds one line of JSON, and after that only filler.
"""

import contextlib
import errno
import logging
import os
from datetime import datetime

import msgspec

from board.model.finding import Finding
from board.model.text import counted
from board.system.files import open_private, stamp_of
from board.system.home import Home

logger = logging.getLogger(__name__)

FILE_BYTES = 256 << 10

_SESSIONS_NAMED = 5
_ACKNOWLEDGE = "`board doctor --acknowledge` clears this."
_UNKNOWABLE = "If the board was also stopped then, more may be lost than it can know."


class Missing(msgspec.Struct, array_like=True):
    """An event that was refused. Events with no id that say the same thing share one entry."""

    first: float
    last: float
    count: int = 1
    versions: int = 0
    """How many versions of the event the log held. One more means that the event has come again."""


class SessionLosses(msgspec.Struct):
    """One session's refused events."""

    lines_checked: int
    """How many of the log's lines have been searched for them."""
    events: dict[str, Missing] = {}
    """By the event's id, or by a hash of what it says."""


class Losses(msgspec.Struct):
    """All that has gone wrong since the owner last acknowledged it."""

    v: int = 1
    reason: str = ""
    since: float = 0
    until: float = 0
    sessions: dict[str, SessionLosses] = {}
    unlisted: Missing | None = None
    """The events for which the file had no room. It is not known whether they came again."""


def read_losses(home: Home) -> Losses:
    try:
        with home.losses.open("rb") as file:
            return msgspec.json.decode(file.readline(FILE_BYTES).strip() or b"{}", type=Losses)
    except FileNotFoundError:
        return Losses()
    except (OSError, ValueError) as error:
        logger.warning("%s cannot be read (%s), so earlier losses are not known", home.losses, error)
        return Losses()


def write_losses(home: Home, losses: Losses) -> None:
    """Raises OSError."""
    line = msgspec.json.encode(losses) + b"\n"
    with open(
        home.losses, "r+b", buffering=0, opener=lambda path, flags: open_private(path, flags | os.O_CREAT)
    ) as file:
        old_length = len(file.read(FILE_BYTES).rstrip())
        file.seek(0)
        if file.write(line.ljust(old_length)) < len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if (size := file.seek(0, os.SEEK_END)) < FILE_BYTES:
            with contextlib.suppress(OSError):
                file.write(b" " * (FILE_BYTES - size))


def is_reserved(home: Home) -> bool:
    return (stamp := stamp_of(home.losses)) is not None and stamp.size >= FILE_BYTES


def cannot_write(home: Home, reason: str, since: float | None = None, losses: Losses | None = None) -> Finding:
    text = f"The board cannot store events ({reason}), so what it shows may be out of date."
    text += f" This began at {_time(since)}." if since else ""
    if losses and (count := sum(one.count for one in (*_missing(losses), losses.unlisted) if one)):
        text += f" {counted(count, 'event')} {'is' if count == 1 else 'are'} missing so far."
    return Finding("problem", text, f"Free some disk space, or make {home.root} writable.")


def loss_findings(home: Home, losses: Losses, *, is_settled: bool = True) -> list[Finding]:
    """`is_settled` is false while the spool or a transcript may still bring the events."""
    findings = []
    outage = (
        f"The board could not store events between {_time(losses.since)} and {_time(losses.until)} ({losses.reason})."
    )
    missing = _missing(losses)
    if missing or losses.unlisted:
        sentences = [outage]
        if missing:
            count = sum(one.count for one in missing)
            verb = f"{'is' if count == 1 else 'are'} {'lost' if is_settled else 'missing so far'}"
            sentences.append(f"{counted(count, 'event')} {_times(missing)} {verb}: {_by_session(losses)}.")
        if losses.unlisted:
            more = f"{counted(losses.unlisted.count, 'more refused event')} {_times([losses.unlisted])}"
            sentences.append(f"Of {more}, the board does not know whether they came again.")
        findings.append(Finding("problem", " ".join(sentences), f"{_UNKNOWABLE} {_ACKNOWLEDGE}"))
    elif losses.since:
        text = f"{outage} Every event that it refused has been stored since."
        findings.append(Finding("note", text, f"{_UNKNOWABLE} {_ACKNOWLEDGE}"))
    if (unspooled := stamp_of(home.unspooled)) and unspooled.size:
        text = (
            f"About {counted(unspooled.size, 'hook payload')} could be neither delivered nor kept on disk, the last "
            f"at {_time(unspooled.mtime_ns / 1e9)}. It is not known which sessions they were from."
        )
        findings.append(Finding("problem", text, f"Only what a transcript also holds is read again. {_ACKNOWLEDGE}"))
    return findings


def _missing(losses: Losses) -> list[Missing]:
    return [one for session in losses.sessions.values() for one in session.events.values()]


def _by_session(losses: Losses) -> str:
    counts = {name: sum(one.count for one in session.events.values()) for name, session in losses.sessions.items()}
    most_first = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    named = [f"{counts[name]:,} of session {name}" for name in most_first[:_SESSIONS_NAMED]]
    if others := most_first[_SESSIONS_NAMED:]:
        named.append(f"{sum(map(counts.__getitem__, others)):,} of {counted(len(others), 'other session')}")
    return ", ".join(named)


def _times(missing: list[Missing]) -> str:
    first, last = _time(min(one.first for one in missing)), _time(max(one.last for one in missing))
    return f"from {first}" if first == last else f"from {first} to {last}"


def _time(ts: float) -> str:
    return f"{datetime.fromtimestamp(ts):%b %d %H:%M:%S}"
