"""Decodes OTLP requests in protobuf and JSON, one span or log record at a time.

A request is never decoded whole. That way one unreadable span costs no other, a span that is not wanted costs little,
and a body of a million empty spans cannot fill the memory.
"""

import base64
import binascii
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags, Status

from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.telemetry import Record
from board.model import fields
from board.model.cleaning import TooLarge
from board.model.event import JSONObject
from board.model.jsontext import decode
from board.model.text import base64_note
from board.receivers.otlp import Malformed, Signal

UNREADABLE = (ValueError, TypeError, OverflowError, RecursionError, DecodeError)
"""What decoding one span or record may raise."""

_MOST_PARTS = 200_000
_MOST_JSON_VALUES = 4_000_000
_JSON_NAMES = {
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
    "metrics": ("resourceMetrics", "scopeMetrics", "metrics"),
}
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw] | None)
_NULL = msgspec.Raw(b"null")
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


class Item(NamedTuple):
    """A span or log record that is not decoded yet."""

    resource: JSONObject
    scope: str
    data: memoryview


def items_in(body: bytes, signal: Signal, is_json: bool) -> Iterator[Item]:
    try:
        for count, item in enumerate(_json_items(body, signal) if is_json else _protobuf_items(body)):
            if count == _MOST_PARTS:
                raise too_many()
            yield item
    except TooLarge:
        raise
    except UNREADABLE as error:
        raise Malformed(f"the body is not OTLP {signal} in {'JSON' if is_json else 'protobuf'}: {error}") from None


def record_of(item: Item, signal: Signal, is_json: bool, is_wanted: Callable[[str], bool]) -> Record | None:
    """None for a span whose name is not wanted. May raise any of `UNREADABLE`."""
    if is_json:
        record = _json_span(item.data, is_wanted) if signal == "traces" else _json_log(item.data)
    else:
        record = _protobuf_span(item.data, is_wanted) if signal == "traces" else _protobuf_log(item.data)
    if record is None:
        return None
    if record.is_span and not (record.trace and record.span):
        raise ValueError("it has no trace id or no span id")
    if not record.is_span:
        record.name = record.text("event.name") or record.name or as_text(record.body)[:100]
        # Some senders leave a record's time at 0, or give the time of the export.
        with contextlib.suppress(ValueError):
            record.start = record.end = fields.timestamp(record.text("event.timestamp"))
    if not (record.start or record.end):
        raise ValueError("it has no time")
    record.start = record.start or record.end
    record.end = max(record.start, record.end)
    record.resource, record.scope = item.resource, item.scope
    return record


def protobuf_success(rejected: int, reason: str) -> bytes:
    """The replies to all three signals have the same fields."""
    partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=reason) if rejected else None
    return ExportTraceServiceResponse(partial_success=partial).SerializeToString()


def protobuf_status(code: int, message: str) -> bytes:
    """A `google.rpc.Status`. That class is in another package, and this one has the same two fields."""
    return ExportTracePartialSuccess(rejected_spans=code, error_message=message).SerializeToString()


def too_many() -> TooLarge:
    return TooLarge("the request has too many spans, records or attributes: send it in smaller batches")


def _seconds(nanoseconds: Any) -> float:
    whole = int(float(nanoseconds) if type(nanoseconds) is str and not nanoseconds.isdigit() else nanoseconds or 0)
    if not 0 <= whole < 2**64:
        raise ValueError("its time is out of range")
    return whole // 1000 / 1e6


def _id(raw: bytes) -> str:
    """An id of only zeros means that there is none."""
    return raw[:16].hex() if any(raw) else ""


def _is_parent_remote(flags: int) -> bool | None:
    is_known = flags & SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
    return bool(flags & SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK) if is_known else None


# In protobuf, all three signals nest in the same way: field 1 of the request repeats a resource's group, and in each
# group field 1 is the resource or scope, and field 2 repeats what it holds.


def _protobuf_items(body: bytes) -> Iterator[Item]:
    for resource_group in _fields(memoryview(body), 1):
        resources = [Resource.FromString(bytes(data)) for data in _fields(resource_group, 1)]
        resource = _protobuf_attributes(*(pair for one in resources for pair in one.attributes))
        for scope_group in _fields(resource_group, 2):
            scope = "".join(InstrumentationScope.FromString(bytes(data)).name for data in _fields(scope_group, 1))
            for data in _fields(scope_group, 2):
                yield Item(resource, scope, data)


def _fields(message: memoryview, wanted: int) -> Iterator[memoryview]:
    return (data for number, data in _parts(message) if number == wanted)


def _parts(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and bytes of each field that has a length. The library can only parse a message with all it holds."""
    at = 0
    for _ in range(_MOST_PARTS):
        if at == len(message):
            return
        tag, at = _varint(message, at)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (0, _LENGTH_DELIMITED, *_FIXED_SIZES):
            raise ValueError("it has a field of no known type")
        value, at = (_FIXED_SIZES[wire_type], at) if wire_type in _FIXED_SIZES else _varint(message, at)
        start, at = at, at + (value if wire_type else 0)
        if at > len(message):
            raise ValueError("it is cut short")
        if wire_type == _LENGTH_DELIMITED:
            yield number, message[start:at]
    raise too_many()


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("it is cut short")


def _protobuf_span(data: memoryview, is_wanted: Callable[[str], bool]) -> Record | None:
    span = Span.FromString(bytes(data))
    if not is_wanted(span.name):
        return None
    record = Record(span.name, _protobuf_attributes(*span.attributes), 0, 0, is_span=True)
    record.start, record.end = _seconds(span.start_time_unix_nano), _seconds(span.end_time_unix_nano)
    record.trace, record.span, record.parent = _id(span.trace_id), _id(span.span_id), _id(span.parent_span_id)
    record.is_parent_remote = _is_parent_remote(span.flags)
    record.error = span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None
    record.events = [Record(event.name, _protobuf_attributes(*event.attributes), 0, 0) for event in span.events]
    return record


def _protobuf_log(data: memoryview) -> Record:
    log = LogRecord.FromString(bytes(data))
    ts = _seconds(log.time_unix_nano or log.observed_time_unix_nano)
    attributes, body = _protobuf_attributes(*log.attributes), _protobuf_value(log.body)
    return Record(log.event_name, attributes, ts, ts, _id(log.trace_id), _id(log.span_id), body=body)


def _protobuf_attributes(*pairs: KeyValue) -> JSONObject:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_attributes(*value.kvlist_value.values)
        case "bytes_value":
            return base64_note(None, base64.b64encode(value.bytes_value).decode())
        case name:
            return getattr(value, name)


# OTLP's JSON is not protobuf's own JSON, whose parser would take the hex ids for base64. That parser is also slow.


class _Named(msgspec.Struct):
    name: str | None = None


_NAME = msgspec.json.Decoder(_Named)


def _json_items(body: bytes, signal: Signal) -> Iterator[Item]:
    if len(body) > _MOST_JSON_VALUES and sum(map(body.count, (b",", b"{", b"["))) > _MOST_JSON_VALUES:
        raise too_many()
    try:
        request = _OBJECT.decode(body)
    except ValueError:
        # A JavaScript sender that cuts a text may leave half a character, which only the board's own decoder mends.
        request = _OBJECT.decode(msgspec.json.encode(decode(body)))
    resources, scopes, records = _JSON_NAMES[signal]
    for resource_group in map(_OBJECT.decode, _json_array(request, resources)):
        resource = _json_attributes(as_object(decode(bytes(resource_group.get("resource", _NULL)))).get("attributes"))
        for scope_group in map(_OBJECT.decode, _json_array(resource_group, scopes)):
            scope = as_text(as_object(decode(bytes(scope_group.get("scope", _NULL)))).get("name"))
            for data in _json_array(scope_group, records):
                yield Item(resource, scope, memoryview(data))


def _json_array(group: dict[str, msgspec.Raw], name: str) -> list[msgspec.Raw]:
    return _ARRAY.decode(group.get(name, _NULL)) or []


def _json_object(data: memoryview) -> JSONObject:
    value = decode(bytes(data))
    if type(value) is not dict or type(value.get("attributes") or []) is not list:
        raise ValueError("it is not an object with a list of attributes")
    return value


def _json_span(data: memoryview, is_wanted: Callable[[str], bool]) -> Record | None:
    if not is_wanted(name := _NAME.decode(data).name or ""):
        return None
    span = _json_object(data)
    record = Record(name, _json_attributes(span.get("attributes")), 0, 0, is_span=True)
    record.start, record.end = _seconds(span.get("startTimeUnixNano")), _seconds(span.get("endTimeUnixNano"))
    record.trace, record.span, record.parent = (_json_id(span, key) for key in ("traceId", "spanId", "parentSpanId"))
    record.is_parent_remote = _is_parent_remote(int(span.get("flags") or 0))
    status = as_object(span.get("status"))
    if status.get("code") in (Status.STATUS_CODE_ERROR, "STATUS_CODE_ERROR"):
        record.error = as_text(status.get("message"))
    for event in as_objects(span.get("events")):
        record.events.append(Record(as_text(event.get("name")), _json_attributes(event.get("attributes")), 0, 0))
    return record


def _json_log(data: memoryview) -> Record:
    log = _json_object(data)
    ts = _seconds(log.get("timeUnixNano")) or _seconds(log.get("observedTimeUnixNano"))
    record = Record(as_text(log.get("eventName")), _json_attributes(log.get("attributes")), ts, ts)
    record.trace, record.span = _json_id(log, "traceId"), _json_id(log, "spanId")
    record.body = _json_value(log.get("body"))
    return record


def _json_id(record: JSONObject, name: str) -> str:
    """Hex, as the specification says. A sender that uses protobuf's own JSON writes base64, which ends in `=`."""
    text = record.get(name) or ""
    try:
        return _id(base64.b64decode(text, validate=True) if text[-1:] == "=" else binascii.unhexlify(text))
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"its {name} is not hex") from None


def _json_attributes(pairs: object) -> JSONObject:
    return {as_text(pair.get("key")): _json_value(pair.get("value")) for pair in as_objects(pairs)}


def _json_value(value: object) -> object:
    for kind, held in as_object(value).items():
        match kind:
            case "stringValue" | "boolValue":
                return held
            case "intValue" if type(held) is str:
                return int(held) if held.removeprefix("-").isdecimal() and len(held) <= 20 else None
            case "intValue" | "doubleValue":
                return None if type(held) is float and not math.isfinite(held) else held
            case "arrayValue":
                return [_json_value(item) for item in as_objects(as_object(held).get("values"))]
            case "kvlistValue":
                return _json_attributes(as_object(held).get("values"))
            case "bytesValue":
                return base64_note(None, as_text(held))
    return None
