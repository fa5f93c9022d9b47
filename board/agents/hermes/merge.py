"""One conversation from two stores that disagree. The rules are numbered as in docs/hermes.md."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from board.agents.hermes.messages import ROW_ID, Message, as_typed, calls_of, time_of, words_of
from board.agents.shared.json_values import as_text
from board.model.jsontext import MAX_DEPTH, cut_deep

_NEVER_LENT = ("id", "content", "timestamp", ROW_ID)


class _Key(NamedTuple):
    role: str
    text: str
    calls: str


def merge(sidecar: Sequence[Message], database: Sequence[Message], watermark: float | None = None) -> list[Message]:
    """`database` is the session's active rows in the order of their ids. The arguments are left as they are."""
    merged = [dict(message) for message in sidecar]  # rule 1
    if not database or _ends_halted(sidecar):  # rule 2
        return merged
    newest = max((time for message in sidecar if (time := time_of(message)) is not None), default=None)
    keys = [_key(message) for message in sidecar]
    said = {key[:2] for key in keys}
    for row, key in list(_unabsorbed(merged, keys, database)):
        time = time_of(row)
        if watermark is not None and (time is None or newest is None or not time > newest > watermark):  # rule 5
            continue
        if time is None or newest is None or time > newest:  # rule 6
            place: int | None = len(merged)
        else:  # rule 7
            is_missed_prompt = key.role == "user" and key[:2] not in said
            is_another_call = bool(key.calls) and key[:2] in said
            place = _place(merged, key.role, time) if is_missed_prompt or is_another_call else None
        if place is not None:
            merged.insert(place, row)
            said.add(key[:2])
    return merged


def _key(message: Message) -> _Key:
    calls = [cut_deep(list(call), MAX_DEPTH) for call in calls_of(message)]
    text = " ".join(words_of(message).split())
    return _Key(as_text(message.get("role")), text, json.dumps(calls, sort_keys=True) if calls else "")


def _ends_halted(sidecar: Sequence[Message]) -> bool:
    spoken = (message for message in reversed(sidecar) if message.get("role") in ("user", "assistant"))
    last = next(spoken, {})
    if last.get("role") != "assistant" or not last.get("_error"):
        return False
    for message in spoken:
        if message["role"] == "user":
            return False
        if message.get("_partial"):
            return True
    return False


def _unabsorbed(
    sidecar: list[Message], keys: list[_Key], database: Sequence[Message]
) -> Iterator[tuple[Message, _Key]]:
    """Rules 3 and 4. A row that is absorbed fills the gaps of its twin in `sidecar`."""
    unpaired: defaultdict[_Key, deque[Message]] = defaultdict(deque)
    for message, key in zip(sidecar, keys, strict=True):
        unpaired[key].append(message)
    seen = set()
    for row in map(as_typed, database):
        key = _key(row)
        exactly = (key, time_of(row), as_text(row.get("tool_call_id")), as_text(row.get("tool_name")))
        if twins := unpaired.get(key):
            twin = twins.popleft()
            twin |= {name: value for name, value in row.items() if twin.get(name) is None and name not in _NEVER_LENT}
        elif exactly not in seen:
            yield dict(row), key
        seen.add(exactly)


def _place(merged: list[Message], role: str, time: float) -> int | None:
    """None for a row from before the first, which the sidecar has left out on purpose."""
    first = time_of(merged[0])
    if first is not None and time < first:
        return None
    place = next((index for index, other in enumerate(merged) if _goes_before(role, time, other)), len(merged))
    caller = next((other for other in reversed(merged[:place]) if other.get("role") != "tool"), {})
    awaited = {call.id for call in calls_of(caller)}
    while place < len(merged) and merged[place].get("role") == "tool":
        if as_text(merged[place].get("tool_call_id")) not in awaited:
            break
        place += 1
    return place


def _goes_before(role: str, time: float, other: Message) -> bool:
    other_time = time_of(other)
    is_its_answer = other_time == time and role == "user" and other.get("role") == "assistant"
    return is_its_answer or (other_time is not None and other_time > time)
