"""Turns whatever was sent into a clean event: checked, masked and within the limits.

Cleaning a clean event changes nothing, so the same code reads a request and a log line.
"""

import functools
import itertools
import json
from collections.abc import Mapping
from typing import Any

from board.model.commands.git_lines import announcements
from board.model.event import Event
from board.model.fields import FACT_READERS, NON_TEXT_READERS, READERS, USAGE_READERS, Reader, record_of, word
from board.model.jsontext import MAX_DEPTH, NotJSON, count_items, decode, decode_all, encode, is_too_deep, readable
from board.model.long_text import LONG_TEXT_CHARS, with_ends_masked
from board.model.masking import Masker
from board.model.remembered import Remembered
from board.model.spellings import Warn, as_meant
from board.model.text import (
    FIELD_BYTES,
    SUMMARY_CHARS,
    UNCUT_CHARS,
    base64_note,
    head_and_tail,
    one_line,
    single_spaced,
    without_base64,
)

MAX_BATCH = 10_000
MAX_EXTRA_FIELDS = 1000

# Masking or cutting these would make two sessions, events or requests into one.
IDENTIFIERS = frozenset({"session", "parent", "id", "request", "call", "child", "sourceId", "totalledIn"})
_NAMES, _USAGE_NAMES = frozenset(READERS), frozenset(USAGE_READERS)
# These fields, and most of those that hold a word, have the same value in event after event.
_REPEATED = ("session", "parent", "totalledIn", "kind", "origin", "outcome", "cmd")
_LONGEST_REMEMBERED = 200
_MOST_REMEMBERED = 256
_LISTS_OF_RECORDS = ("plan", "files", "agentTotals", "linkedPullRequests")
_COUNTED_FROM_BYTES = 1 << 20


class BadEvent(ValueError):
    """An event breaks a rule. The message names the field and the rule."""


class TooLarge(ValueError):
    """A request is past a limit on its size."""


def events_in(body: bytes, masker: Masker, warn: Warn) -> list[Event]:
    """The events of a request. `warn` is told of whatever is accepted but not understood."""
    # Two million small events fit in a body, and would take a gigabyte only to be refused.
    if len(body) > _COUNTED_FROM_BYTES:
        _check_size(count_items(body) or 0)
    try:
        values = decode_all(body)
    except RecursionError:
        raise BadEvent(f"a field is nested more than {MAX_DEPTH} levels deep") from None
    if not values:
        raise NotJSON("it is empty; send an event, an array of events or JSON Lines")
    if not body.isascii():
        try:
            body.decode(json.detect_encoding(body))
        except UnicodeDecodeError as error:
            warn(f"the body is not UTF-8, first at byte {error.start:,}; such bytes were stored as \ufffd")
    return clean_batch(values, masker, warn)


def _check_size(count: int) -> None:
    if count > MAX_BATCH:
        raise TooLarge(f"a batch holds at most {MAX_BATCH:,} events, and this one has {count:,}: split it")


def clean_batch(values: list[Any], masker: Masker, warn: Warn = lambda _: None) -> list[Event]:
    """The events of one request, where an array stands for its items. One bad event refuses them all."""
    if len(values) == 1 and type(values[0]) is dict:
        return [_clean_posted(values[0], masker, warn)]
    items = [item for value in values for item in (value if type(value) is list else [value])]
    _check_size(len(items))
    events = []
    for position, item in enumerate(items, 1):
        try:
            events.append(_clean_posted(item, masker, warn))
        except BadEvent as error:
            raise BadEvent(f"event {position} of {len(items)}: {error}; none of the batch was stored") from None
    return events


def _clean_posted(raw: Any, masker: Masker, warn: Warn) -> Event:
    """A sender can be told of too many extra fields. From any other source, `clean` keeps the first of them."""
    if type(raw) is dict and (len(raw) > MAX_EXTRA_FIELDS or "extra" in raw):
        count = _count_extra(raw)
        if count > MAX_EXTRA_FIELDS:
            raise BadEvent(
                f"an event holds at most {MAX_EXTRA_FIELDS:,} extra fields, and this one has {count:,}: "
                "send such data as the value of one field"
            )
    return clean(as_meant(raw, warn), masker)


def clean(raw: Any, masker: Masker) -> Event:
    if type(raw) is not dict:
        raise BadEvent("an event must be a JSON object")
    extra = None
    has_extra_usage = "usage" in raw and type(raw["usage"]) is dict and not _USAGE_NAMES.issuperset(raw["usage"])
    if has_extra_usage or not _NAMES.issuperset(raw):
        extra, raw = _gather_extra(raw), _without_extra(raw)
    try:
        event: Event = _event_reader(masker)(raw)
    except (ValueError, TypeError):
        _raise_broken_rule(raw)
        raise
    if "session" not in event:
        raise BadEvent("'session' is required: it names the session that the event belongs to")
    if "id" in event and len(event["id"]) > FIELD_BYTES:
        raise BadEvent("'id' must be at most 64 KiB long")
    if extra:
        event["extra"] = _fit_extra(extra, masker)
    return event


def _raise_broken_rule(raw: dict[str, Any]) -> None:
    for name, value in raw.items():
        try:
            if value is not None:
                READERS[name](value)
        except ValueError as error:
            raise BadEvent(f"{name!r} {error}") from None


@functools.lru_cache(maxsize=4)
def _event_reader(masker: Masker) -> Reader:
    """Checks and fits all the fields of an event in one pass. A list or object in place of a word is a TypeError."""

    def record(readers: Mapping[str, Reader], **inner: Reader) -> Reader:
        return record_of({name: _field_reader(name, reader, masker) for name, reader in readers.items()} | inner)

    return record(READERS, usage=record(USAGE_READERS), facts=record(FACT_READERS))


def _field_reader(name: str, reader: Reader, masker: Masker) -> Reader:
    def read_and_fit(value: Any) -> Any:
        value = reader(value)
        if type(value) is str:
            value = fit(masked_json(value, masker) if name == "input" else value, masker)
            return _fit_summary(value, masker) if name == "summary" else value
        if name in _LISTS_OF_RECORDS:
            for record in value:
                texts = [key for key, item in record.items() if type(item) is str and key not in IDENTIFIERS]
                record |= {key: fit(record[key], masker) for key in texts}
        return value

    read = reader if name in IDENTIFIERS or reader in NON_TEXT_READERS else read_and_fit
    is_repeated = name in _REPEATED or (reader is word and name not in IDENTIFIERS)
    return Remembered(read, longest=_LONGEST_REMEMBERED, most=_MOST_REMEMBERED).__getitem__ if is_repeated else read


def fit(text: str, masker: Masker) -> str:
    """Masks before it cuts, since half a secret no longer looks like one."""
    text = without_base64(text)
    masked = masker.text(text) if len(text) <= LONG_TEXT_CHARS else with_ends_masked(text, masker)
    if len(masked) <= UNCUT_CHARS:
        return masked
    fitted = head_and_tail(masked, functools.partial(announcements, mask=masker.text))
    return fitted if fitted is masked else head_and_tail(masker.text(fitted), announcements)


def _fit_summary(summary: str, masker: Masker) -> str:
    """Joining or cutting lines can make text look like a secret, so masking repeats until nothing changes."""
    for _ in range(4):
        line = one_line(summary)
        if line == summary:
            return line
        summary = masker.text(line)
    return one_line(summary)


def default_summary(event: Event, masker: Masker) -> str:
    start = single_spaced(event.get("detail", "")[: 4 * SUMMARY_CHARS]) or event["kind"]
    return _fit_summary(start if start == event.get("detail") else masker.text(start), masker)


def masked_json(text: str, masker: Masker) -> str:
    """JSON text, masked value by value, because JSON's escapes would hide line breaks and quotes from the patterns."""
    try:
        value = decode(text.encode()) if '"value"' in text or masker.suspects(text) else None
        masked = masker.value(value)
    except (NotJSON, RecursionError):
        return text
    return text if masked == value else readable(masked)


def _count_extra(raw: dict[str, Any]) -> int:
    count = len(raw) - sum(name in raw for name in READERS)
    return count - 1 + len(raw["extra"]) if type(raw.get("extra")) is dict else count


def _without_extra(raw: dict[str, Any]) -> dict[str, Any]:
    names = raw if len(raw) <= MAX_EXTRA_FIELDS else READERS
    known = {name: raw[name] for name in names if name in READERS and name in raw}
    if type(usage := raw.get("usage")) is dict:
        known["usage"] = {key: item for key, item in usage.items() if key in USAGE_READERS}
    return known


def _gather_extra(raw: dict[str, Any]) -> dict[str, Any]:
    """The fields that the board does not define, and those in `extra`, so that a stored event can be posted again."""
    inner = raw["extra"] if type(raw.get("extra")) is dict else None
    outer = (item for item in raw.items() if item[0] not in READERS and (inner is None or item[0] != "extra"))
    extra = dict(itertools.islice(itertools.chain((inner or {}).items(), outer), MAX_EXTRA_FIELDS))
    if len(extra) == MAX_EXTRA_FIELDS and (left_out := _count_extra(raw) - MAX_EXTRA_FIELDS) > 0:
        extra.popitem()
        extra["…"] = f"[{left_out + 1:,} more fields left out]"
    usage = raw.get("usage")
    if type(usage) is dict and (unknown := {key: item for key, item in usage.items() if key not in USAGE_READERS}):
        extra["usage"] = unknown
    for name, value in extra.items():
        if is_too_deep(value, MAX_DEPTH - 1):
            raise BadEvent(f"{name[:40]!r} is nested more than {MAX_DEPTH} levels deep")
    return {name: value for name, value in extra.items() if value is not None}


def _fit_extra(extra: dict[str, Any], masker: Masker) -> dict[str, Any]:
    fitted = {}
    for name, value in masker.value(without_inline_data(extra)).items():
        if type(value) in (dict, list) and len(data := encode(value)) > FIELD_BYTES:
            value = data.decode()
        fitted[one_line(name)] = fit(value, masker) if type(value) is str else value
    return fitted


def without_inline_data(value: Any) -> Any:
    """A JSON value with a note in place of each image or other base64 payload."""
    if type(value) is str:
        return without_base64(value)
    if type(value) is list:
        return [without_inline_data(item) for item in value]
    if type(value) is not dict:
        return value
    is_payload = value.get("type") == "base64" or "mimeType" in value
    key = "data" if is_payload else "base64"
    if type(data := value.get(key)) is str and " " not in data[:64]:
        media_type = value.get("media_type") or value.get("mimeType") or value.get("type")
        value = {**value, key: base64_note(media_type if "/" in str(media_type) else None, data)}
    return {name: without_inline_data(item) for name, item in value.items()}
