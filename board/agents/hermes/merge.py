"""Merges the web UI's and the database's copies of a conversation.

Either copy can be ahead, repeat the other with different times, or hold a turn that was cancelled. Two messages are the
same if their role, text and tool calls are. Spacing, the `[Workspace: …]` tag before a prompt, and times do not count.
`newest` is the latest time in the web UI's file.

1. The web UI's file comes first, whole and in its own order.
2. If that file ends in a half-written reply and then a stop notice, nothing is added.
3. Each of its messages pairs with at most one active database row, which fills in the fields that the message lacks.
4. An unpaired row that repeats an earlier row exactly, time included, is dropped.
5. If the file has a `truncation_watermark`, a row is kept only if its time > `newest` > the watermark.
6. A row that is later than `newest`, or undated, goes on the end.
7. An older row is dropped, unless it is a prompt with a new text, or further tool calls under a text that is already
   there. Those rows go in by time, never between a call and its results, and never before the first message.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from board.agents.hermes.messages import ROW_ID, Message, calls_of, in_web_format, text_of, time_of
from board.agents.shared.json_values import as_text
from board.model.jsontext import MAX_DEPTH, cut_deep

_NEVER_COPIED = ("id", "content", "timestamp", ROW_ID)


class _Key(NamedTuple):
    """Two messages with equal keys are copies of the same message."""

    role: str
    text: str
    calls: str


def merge(web: Sequence[Message], database: Sequence[Message], watermark: float | None = None) -> list[Message]:
    """`database` is the session's active rows in the order of their ids. The arguments are not changed."""
    merged = [dict(message) for message in web]  # rule 1
    if not database or _ends_with_stopped_reply(web):  # rule 2
        return merged
    newest = max((time for message in web if (time := time_of(message)) is not None), default=None)
    keys = [_key(message) for message in web]
    texts = {key[:2] for key in keys}
    for row, key in list(_unpaired_rows(merged, keys, database)):
        time = time_of(row)
        if watermark is not None and (time is None or newest is None or not time > newest > watermark):  # rule 5
            continue
        if time is None or newest is None or time > newest:  # rule 6
            position: int | None = len(merged)
        else:  # rule 7
            is_missed_prompt = key.role == "user" and key[:2] not in texts
            is_another_call = bool(key.calls) and key[:2] in texts
            position = _insert_position(merged, key.role, time) if is_missed_prompt or is_another_call else None
        if position is not None:
            merged.insert(position, row)
            texts.add(key[:2])
    return merged


def _key(message: Message) -> _Key:
    calls = [cut_deep(list(call), MAX_DEPTH) for call in calls_of(message)]
    text = " ".join(text_of(message).split())
    return _Key(as_text(message.get("role")), text, json.dumps(calls, sort_keys=True) if calls else "")


def _ends_with_stopped_reply(web: Sequence[Message]) -> bool:
    newest_first = (message for message in reversed(web) if message.get("role") in ("user", "assistant"))
    last = next(newest_first, {})
    if last.get("role") != "assistant" or not last.get("_error"):
        return False
    for message in newest_first:
        if message["role"] == "user":
            return False
        if message.get("_partial"):
            return True
    return False


def _unpaired_rows(web: list[Message], keys: list[_Key], database: Sequence[Message]) -> Iterator[tuple[Message, _Key]]:
    """Rules 3 and 4: yields the rows that have no copy in `web`. A row that has a copy fills its missing fields."""
    unpaired: defaultdict[_Key, deque[Message]] = defaultdict(deque)
    for message, key in zip(web, keys, strict=True):
        unpaired[key].append(message)
    seen = set()
    for row in map(in_web_format, database):
        key = _key(row)
        exact_key = (key, time_of(row), as_text(row.get("tool_call_id")), as_text(row.get("tool_name")))
        if copies := unpaired.get(key):
            copy = copies.popleft()
            copy |= {name: value for name, value in row.items() if copy.get(name) is None and name not in _NEVER_COPIED}
        elif exact_key not in seen:
            yield dict(row), key
        seen.add(exact_key)


def _insert_position(merged: list[Message], role: str, time: float) -> int | None:
    """Where to insert a row. None for a row older than the first message, which the web UI left out on purpose."""
    first = time_of(merged[0])
    if first is not None and time < first:
        return None
    position = next((index for index, other in enumerate(merged) if _goes_before(role, time, other)), len(merged))
    caller = next((other for other in reversed(merged[:position]) if other.get("role") != "tool"), {})
    awaited = {call.id for call in calls_of(caller)}
    while position < len(merged) and merged[position].get("role") == "tool":
        if as_text(merged[position].get("tool_call_id")) not in awaited:
            break
        position += 1
    return position


def _goes_before(role: str, time: float, other: Message) -> bool:
    other_time = time_of(other)
    is_reply_to_row = other_time == time and role == "user" and other.get("role") == "assistant"
    return is_reply_to_row or (other_time is not None and other_time > time)
