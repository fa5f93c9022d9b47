"""The rules that every receiver of forwarded sessions applies: unpacking, checking, masking, and what to store.

A receiver calls `unpack` for a batch. For each of its updates it calls `checked_update`, then `accept` with what it
holds, and `checked_line` for each line that is new.
"""

import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from board.model import fields
from board.model.cleaning import BadEvent, TooLarge, clean, fit
from board.model.event import Event, without
from board.model.forwarding import (
    ID_PREFIX,
    MAX_BATCH_BYTES,
    MAX_LINE_BYTES,
    MAX_NAME_CHARS,
    MAX_UPDATES,
    VERSION,
    Batch,
    Held,
    Requests,
    Summary,
    Update,
    is_forwarded,
)
from board.model.jsontext import decode, tidied
from board.model.masking import Masker
from board.model.text import FIELD_BYTES, one_line

YOU = "You"

_LATEST_TS = 32_503_680_000
_GZIP_WINDOW = 31
_NAMES = ("label", "agent_id", "agent_name", "agent_model", "task", "source", "host", "project", "branch", "ticket")
_LOCAL_FACTS = frozenset({"process", "tty", "pane", "standIn"})
"""These name a process or a terminal, which the receiver must not take for one of its own."""


class _Versioned(msgspec.Struct):
    version: int


class _Named(msgspec.Struct):
    session: str


_BATCH, _UPDATE = msgspec.json.Decoder(Batch), msgspec.json.Decoder(Update)


class Origin(NamedTuple):
    """Where a batch comes from. `owner` is the name of the token that sent it."""

    owner: str
    home: str
    host: str

    def id_of(self, session_id: str) -> str:
        """The session's id at the receiver. No other owner or home can arrive at the same id."""
        return ID_PREFIX + hashlib.sha256(f"{self.owner}\0{self.home}\0{session_id}".encode()).hexdigest()[:24]


class BadUpdate(ValueError):
    """One update breaks a rule. Its receipt says so, and the rest of the batch is stored."""

    def __init__(self, session: str, reason: str) -> None:
        super().__init__(reason)
        self.session = session


class Accepted(NamedTuple):
    """What to store of an update."""

    starts_over: bool
    """Whether to drop the session's lines and requests first. `summary` is then never None."""
    first_line: int
    lines: list[msgspec.Raw]
    """Only those that are new, so they follow the held ones directly."""
    summary: Summary | None
    requests: Requests | None
    held: Held
    """What the receiver has afterwards."""


def unpack(body: bytes, masker: Masker) -> Batch:
    """Raises TooLarge, or BadEvent for a body that is no batch of this version. Plain JSON is taken too."""
    if body.startswith(b"\x1f\x8b"):
        try:
            body = zlib.decompressobj(_GZIP_WINDOW).decompress(body, MAX_BATCH_BYTES + 1)
        except zlib.error as error:
            raise BadEvent(f"the batch is not gzip: {error}") from None
    if len(body) > MAX_BATCH_BYTES:
        raise TooLarge(f"a batch holds at most {MAX_BATCH_BYTES >> 20} MiB once it is unpacked: split it")
    try:
        try:
            batch = _BATCH.decode(body)
        except msgspec.ValidationError:
            _check_version(msgspec.json.decode(body, type=_Versioned).version)
            raise
        except msgspec.DecodeError:
            batch = _BATCH.decode(tidied(body))  # a lone surrogate in one line must not cost the whole batch
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadEvent(f"this is no batch of forwarded sessions: {error}") from None
    _check_version(batch.version)
    if len(batch.updates) > MAX_UPDATES:
        raise TooLarge(f"a batch holds at most {MAX_UPDATES} updates, and this one has {len(batch.updates):,}")
    batch.host = one_line(_checked_text(batch.host[:MAX_NAME_CHARS], masker))
    return batch


def _check_version(version: int) -> None:
    if version != VERSION:
        older = "this board" if version > VERSION else "the board that sends"
        raise BadEvent(f"the batch has version {version}, and this board takes version {VERSION}: upgrade {older}")


def checked_update(raw: msgspec.Raw, origin: Origin, masker: Masker) -> Update:
    """The update with its summary as the receiver shows it: masked, with the receiver's ids, a host, and the owner's
    name in place of `You`. No text holds a NUL. `session` stays the id at home. Raises BadUpdate."""
    try:
        update = _UPDATE.decode(raw)
        fields.session_id(update.session)
        if is_forwarded(update.session):
            raise ValueError("a session that was itself forwarded is not taken")
        if update.summary:
            update.summary = _checked_summary(update.summary, origin, masker)
        if update.requests:
            _check_requests(update.requests, masker)
    except (ValueError, RecursionError) as error:
        raise BadUpdate(_session_named_in(raw), masker.text(str(error))[:MAX_NAME_CHARS]) from None
    return update


def _session_named_in(raw: msgspec.Raw) -> str:
    try:
        return msgspec.json.decode(raw, type=_Named).session[:MAX_NAME_CHARS]
    except ValueError:
        return ""


def accept(held: Held | None, update: Update) -> Accepted | None:
    """For an update that is not `is_gone`. None if it does not follow on from what is held: nothing is stored then,
    and the receipt's `held` tells the sender where to resume."""
    if held and held.is_unwanted:
        return None
    starts_over = held is None or held.generation != update.generation
    if held is None or starts_over:
        held = Held(update.session, update.generation)
    if update.first_line > held.lines + 1 or (starts_over and update.summary is None):
        return None
    lines, requests = update.lines[held.lines + 1 - update.first_line :], update.requests
    if requests and requests.after and requests.follows != held.requests_checksum:
        requests = None
    now_held = replace(
        held,
        lines=held.lines + len(lines),
        summary_checksum=update.summary_checksum if update.summary else held.summary_checksum,
        requests_checksum=requests.checksum if requests else held.requests_checksum,
    )
    return Accepted(starts_over, held.lines + 1, lines, update.summary, requests, now_held)


def checked_line(raw: msgspec.Raw, session_id: str, origin: Origin, masker: Masker) -> Event | None:
    """The event to store as this line. `session_id` is the receiver's. For None, store a blank line."""
    if len(raw) > MAX_LINE_BYTES:
        return None
    try:
        event = _checked_event(decode(bytes(raw)), session_id, origin, masker)
    except (ValueError, RecursionError):
        return None
    return None if event.get("running") else event


def _checked_event(given: Any, session_id: str, origin: Origin, masker: Masker) -> Event:
    if type(given) is dict:
        given["session"] = session_id
        if type(facts := given.get("facts")) is dict:  # a newer sender may know more facts
            given["facts"] = {name: facts[name] for name in facts if name in fields.FACT_READERS}
    event = clean(given, masker)
    if event.get("ts", 0) > _LATEST_TS:
        raise BadEvent("'ts' is after the year 3000")
    if "parent" in event:
        event["parent"] = origin.id_of(event["parent"])
    if "facts" in event:
        if not _LOCAL_FACTS.isdisjoint(event["facts"]):
            event["facts"] = without(event["facts"], _LOCAL_FACTS)
        for name in ("child", "totalledIn"):
            if name in event["facts"]:
                event["facts"][name] = origin.id_of(event["facts"][name])
    return event


def _checked_summary(summary: Summary, origin: Origin, masker: Masker) -> Summary:
    wait, summary.wait = summary.wait, None
    summary.parent = origin.id_of(summary.parent) if summary.parent else None
    summary.root = origin.id_of(summary.root) if summary.root else None
    for suite in summary.suites:
        suite.session = origin.id_of(suite.session)
    summary = masked_summary(summary, masker)
    summary.host = summary.host or origin.host or origin.owner
    summary.agent_id, summary.agent_name = (
        origin.owner if name == YOU else name for name in (summary.agent_id, summary.agent_name)
    )
    summary.label = _with_owner(summary.label, origin.owner)
    for warning in summary.warnings:
        warning.text = _with_owner(warning.text, origin.owner)
    for name in _NAMES:
        if text := getattr(summary, name):
            setattr(summary, name, text[:MAX_NAME_CHARS])
    for names in (summary.tags, summary.counted_tags, summary.models, summary.commits):
        names[:] = [name[:MAX_NAME_CHARS] for name in names]
    summary.active_periods.sort()
    if summary.status == "waiting":
        summary.wait = _checked_wait(wait or {}, summary, origin, masker)
    return summary


def masked_summary(summary: Summary, masker: Masker) -> Summary:
    # Most summaries hold no secret, and one scan of all their texts together shows that.
    plain = msgspec.to_builtins(replace(summary, waits=[], active_periods=[], events_per_minute=[]))
    joined = "\n".join(_texts_in(plain))
    if "\0" in joined or len(joined) > FIELD_BYTES // 4 or masker.suspects(joined):
        checked = _with_texts(msgspec.to_builtins(summary), lambda text: _checked_text(text, masker))
        return msgspec.convert(checked, Summary)
    return summary


def _checked_wait(wait: dict[str, Any], summary: Summary, origin: Origin, masker: Masker) -> dict[str, Any]:
    seq = wait.pop("seq", None)
    try:
        event = without(_checked_event(wait, "-", origin, masker), ["session", "extra"])
    except ValueError:
        event = {}
    if type(seq) is int and 0 < seq < 2**31:
        event["seq"] = seq
    checked: dict[str, Any] = _with_texts({"summary": summary.waiting_for or "waits for you", **event}, _without_nul)
    return checked


def _check_requests(requests: Requests, masker: Masker) -> None:
    seqs = [requests.after, *(request.seq for request in requests.items)]
    if any(earlier >= later for earlier, later in itertools.pairwise(seqs)):
        raise ValueError("the seqs of the requests must rise, from past 'after'")
    models = {request.model for request in requests.items}
    checked = {model: _checked_text(model, masker)[:MAX_NAME_CHARS] for model in models}
    for request in requests.items:
        request.model = checked[request.model]


def _with_owner(text: str, owner: str) -> str:
    return owner + text.removeprefix(YOU) if text.partition(" · ")[0] == YOU else text


def _checked_text(text: str, masker: Masker) -> str:
    return fit(_without_nul(text), masker)


def _without_nul(text: str) -> str:
    return text.replace("\0", "\ufffd")


def _texts_in(value: Any) -> Iterator[str]:
    for item in value.values() if type(value) is dict else value:
        if type(item) is str:
            yield item
        elif type(item) in (dict, list):
            yield from _texts_in(item)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if type(value) is dict:
        return {name: _with_texts(item, change) for name, item in value.items()}
    if type(value) is list:
        return [_with_texts(item, change) for item in value]
    return change(value) if type(value) is str else value
