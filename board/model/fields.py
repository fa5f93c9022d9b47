"""What each field of an event may hold. A reader returns the value to keep, or raises ValueError with the rule."""

import functools
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

FORMAT_VERSION = 1
TOKEN_FIELDS = ("input", "output", "cacheRead", "cacheWrite")
PLAN_STATES = ("pending", "active", "done")
COMMIT_HASH = re.compile("[0-9a-f]{7,64}")

Reader = Callable[[Any], Any]

_NOT_IN_SESSION_ID = re.compile(r"[/\\\x00-\x1f\x7f-\x9f]")
# As epoch seconds these digits would be a day in 1970, and as milliseconds one in the 27th century.
_COMPACT_DATE = re.compile(r"(20\d\d(?:0[1-9]|1[0-2])[0-3]\d)(\d{6})?")
_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138; as milliseconds, 1973
_LONGEST_KIND = 300
_LONGEST_SESSION_ID = 128
_LARGEST = 10**12


def text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) in (int, float):
        return str(value)
    raise ValueError("must be a string")


def word(value: Any) -> str | None:
    """Text that is absent when blank, as an unset shell variable leaves it."""
    return (value if type(value) is str else text(value)).strip() or None


def session_id(value: Any) -> str:
    if type(value) is str and len(value) <= _LONGEST_SESSION_ID:
        return _checked_session_id(value)
    if type(value) not in (str, int):
        raise ValueError("must be a string or a whole number")
    return _checked_session_id.__wrapped__(str(value))


@functools.lru_cache(maxsize=256)  # the same few ids come in event after event
def _checked_session_id(value: str) -> str:
    if not 1 <= len(value) <= _LONGEST_SESSION_ID:
        raise ValueError(f"must be 1 to {_LONGEST_SESSION_ID} characters long, not {len(value)}")
    if value[0] == "." or _NOT_IN_SESSION_ID.search(value):
        raise ValueError("must not start with a dot, nor hold a slash, a backslash or a control character")
    return value


def timestamp(value: Any) -> float:
    """Epoch seconds, from seconds, milliseconds or ISO 8601. A time with no zone is local."""
    if type(value) is float and 0 <= value < _MILLISECONDS_FROM:
        return value
    rule = "must be epoch seconds, epoch milliseconds or ISO 8601, such as 2026-03-09T14:30:00Z"
    is_number = True
    if type(value) is str:
        spelling = value.strip()
        if ":" in spelling:
            is_number = False
        elif compact := _COMPACT_DATE.fullmatch(spelling):
            is_number, spelling = False, f"{compact[1]}T{compact[2] or '000000'}"
        else:
            is_number = spelling.replace(".", "", 1).isdigit()
        try:
            value = float(spelling) if is_number else datetime.fromisoformat(spelling.upper()).timestamp()
        except (ValueError, OverflowError, OSError):
            raise ValueError(rule) from None
    if (type(value) is not float and type(value) is not int) or not 0.0 <= value < 1e30:
        raise ValueError(rule)
    seconds: float = value / 1000 if is_number and value >= _MILLISECONDS_FROM else value
    return seconds


def _flag(value: Any) -> bool:
    if type(value) is not bool:
        raise ValueError("must be true or false")
    return value


def _amount(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= _LARGEST:
        raise ValueError("must be a number from 0 to 10^12")
    amount: float = value
    return amount


def _count(value: Any) -> int:
    if type(value) is int and 0 <= value <= _LARGEST:
        return value
    if type(value) not in (int, float) or not 0 <= value <= _LARGEST or value != int(value):
        raise ValueError("must be a whole number from 0 to 10^12")
    return int(value)


def _version(value: Any) -> None:
    if type(value) not in (int, float) or value < FORMAT_VERSION:
        raise ValueError(f"must be the number {FORMAT_VERSION}")
    if value > FORMAT_VERSION:
        raise ValueError(f"names format version {value}, and this board reads version {FORMAT_VERSION}: upgrade it")


def _kind(value: Any) -> str | None:
    if type(value) is not str or len(value) > _LONGEST_KIND:
        raise ValueError("must be a word, such as edit or message")
    return value.strip().lower() or None


def _commit_hash(value: Any) -> str:
    if type(value) is not str or not COMMIT_HASH.fullmatch(value):
        raise ValueError("must be 7 to 64 hexadecimal digits in lower case")
    return value


def _one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if type(value) is not str or (choice := value.lower()) not in choices:
            raise ValueError("must be " + " or ".join(choices))
        return choice

    return read


def record_of(readers: Mapping[str, Reader], *required: str) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise ValueError(f"must be an object with {', '.join(readers)}")
        record = {}
        for key, item in value.items():
            try:
                reader = readers[key]
            except KeyError:
                raise ValueError(f"has no field {key[:40]!r}; it takes {', '.join(readers)}") from None
            try:
                if item is not None and (item := reader(item)) is not None:
                    record[key] = item
            except ValueError as error:
                raise ValueError(f"field {key!r} {error}") from None
        for key in required:
            if key not in record:
                raise ValueError(f"needs the field {key!r}")
        return record

    return read


def _list_of(reader: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        if type(value) is not list:
            raise ValueError("must be an array")
        return [reader(item) for item in value]

    return read


def _field_to_unset(value: Any) -> str:
    if type(value) is str and value not in ("session", "id", "ts", "kind", "summary", "facts"):
        group, dot, name = value.rpartition(".")
        if (group == "facts" and name in FACT_READERS) or (not dot and (name in READERS or name == "extra")):
            return value
    raise ValueError("must name optional fields, such as ok or facts.outcome")


NON_TEXT_READERS = (_flag, _amount, _count, timestamp)

USAGE_READERS: Mapping[str, Reader] = {
    **dict.fromkeys((*TOKEN_FIELDS, "cacheWrite1h"), _count),
    "model": word,
    "cost": _amount,
    "request": word,
}

limit_reading = record_of(
    {
        **dict.fromkeys(("source", "name"), word),
        "windowMinutes": _count,
        "usedPercent": _amount,
        "resetsAt": timestamp,
        "at": timestamp,
    },
    *("source", "windowMinutes", "usedPercent", "at"),
)

# The board's own additions live in one object, so that they never take a name from a sender's extra fields.
FACT_READERS: Mapping[str, Reader] = {
    "pending": _flag,
    "started": timestamp,
    "outcome": _one_of("done", "denied", "interrupted", "unfinished", "failed", "died"),
    "input": text,
    "child": session_id,
    "call": word,
    "background": _count,
    "plan": _list_of(record_of({"text": text, "state": _one_of(*PLAN_STATES), "id": word}, "text", "state")),
    "project": word,
    "host": word,
    "tty": word,
    "pane": word,
    "process": record_of({"pid": _count, "seen": timestamp, "namespace": word}, "pid", "seen"),
    "standIn": record_of({"since": timestamp, "until": timestamp}, "since"),
    "copied": _flag,
    "hook": word,
    "answer": record_of({"decision": _one_of("allow", "deny"), "by": word}, "decision"),
    "rank": _count,
    "requests": _count,
    "usageOf": _one_of("side", "sum"),
    "window": record_of({"model": word, "tokens": _count}),
    "limits": _list_of(limit_reading),
    "files": _list_of(record_of({"path": word, "diff": text}, "path")),
    "exitCode": _count,
    "detached": _flag,
    "folder": word,
    "commit": record_of({"sha": _commit_hash, "amends": _flag}, "sha"),
    "pullRequest": word,
    "linkedPullRequests": _list_of(record_of({"url": word, "ts": timestamp}, "url", "ts")),
    "heldUp": _flag,
    "repository": word,
    "tier": word,
    "searches": _count,
    "agentCost": _amount,
    "agentTotals": _list_of(record_of({**USAGE_READERS, "searches": _count}, "model", "cost")),
    "totalledIn": session_id,
    "clockTime": timestamp,
    "sourceId": word,
    "unset": _list_of(_field_to_unset),
}

READERS: Mapping[str, Reader] = {
    "session": session_id,
    "v": _version,
    "ts": timestamp,
    "kind": _kind,
    "id": lambda value: (value if type(value) is str else text(value)) or None,
    "origin": _one_of("person", "unknown"),
    "parent": lambda value: None if value == "" else session_id(value),
    "duration": _amount,
    "usage": record_of(USAGE_READERS),
    "facts": record_of(FACT_READERS),
    **dict.fromkeys(("removed", "running", "ok"), _flag),
    **dict.fromkeys(("detail", "cmd", "diff"), text),
    **dict.fromkeys(("summary", "agent", "name", "model", "task", "title", "cwd", "branch", "source"), word),
    **dict.fromkeys(("tool", "file"), word),
}

launch_record = record_of(dict.fromkeys(("id", "name", "model", "task"), word), "id")
