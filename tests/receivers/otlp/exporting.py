"""Builds OTLP requests, and sends them to the real receiver in process."""

import asyncio
import base64
import json
from contextlib import closing

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from board.receivers.otlp.receiver import OtlpReceiver
from tests.support import FIXTURES

CAPTURES = FIXTURES / "otel"
TRACE = "ab" * 16
BEGAN = 1_799_999_900
COUNTS = ("input", "output", "cacheRead", "cacheWrite")


def captured(sender):
    """Each record is {resource, scope, span} or {resource, scope, log}."""
    return [json.loads(line) for line in (CAPTURES / sender / "records.jsonl").read_text().splitlines()]


def served(sender):
    return json.loads((CAPTURES / sender / "usage.json").read_text())


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"stringValue": json.dumps(value)}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def attributes(values):
    return [{"key": key, "value": any_value(value)} for key, value in values.items()]


def span(number, parent, during, values, *, name="step", trace=TRACE, service="shop", **fields):
    """`during` is its start and end, in seconds since `BEGAN`."""
    start, end = (str((BEGAN + seconds) * 10**9) for seconds in during)
    ids = {"traceId": trace, "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    record = {"name": name, "startTimeUnixNano": start, "endTimeUnixNano": end, "attributes": attributes(values)}
    return {"resource": attributes({"service.name": service}), "scope": "app", "span": ids | record | fields}


def log(in_span, at, name, values=None, body=""):
    record = {"traceId": TRACE, "spanId": f"{in_span:016x}", "timeUnixNano": str((BEGAN + at) * 10**9)}
    record |= {"eventName": name, "attributes": attributes(values or {}), "body": any_value(body)}
    return {"resource": attributes({"service.name": "shop"}), "scope": "app", "log": record}


def request(records, kind="span"):
    resources, scopes, items = {
        "span": ("resourceSpans", "scopeSpans", "spans"),
        "log": ("resourceLogs", "scopeLogs", "logRecords"),
    }[kind]
    groups = [
        {"resource": {"attributes": one["resource"]}, scopes: [{"scope": {"name": one["scope"]}, items: [one[kind]]}]}
        for one in records
        if kind in one
    ]
    return {resources: groups}


def as_protobuf(value, kind="span"):
    def with_base64_ids(pairs):
        ids = {key: pairs[key] for key in ("traceId", "spanId", "parentSpanId") if key in pairs}
        return pairs | {key: base64.b64encode(bytes.fromhex(text)).decode() for key, text in ids.items()}

    message = ExportTraceServiceRequest() if kind == "span" else ExportLogsServiceRequest()
    return ParseDict(json.loads(json.dumps(value), object_hook=with_base64_ids), message).SerializeToString()


def export(engine, *batches, protobuf=False):
    """Sends the spans and then the logs of each batch, as one request each."""

    async def send(receiver):
        for batch in batches:
            for kind, signal in (("span", "traces"), ("log", "logs")):
                if any(kind in record for record in batch):
                    value = request(batch, kind)
                    body = as_protobuf(value, kind) if protobuf else json.dumps(value).encode()
                    assert (await receiver.receive(body, signal, not protobuf, None)).reason == ""

    with closing(OtlpReceiver(engine.parts, engine.config, engine.home.spans)) as receiver:
        asyncio.run(send(receiver))


def singly(records):
    return [[record] for record in records]


def tokens(engine):
    return {row["key"]: {name: row[name] for name in COUNTS} for row in engine.usage("model")["rows"]}


def steps(engine, session):
    events = engine.events(session)
    return [(event["kind"], event["summary"], event.get("ok")) for event in events if event["kind"] != "usage"]


def picture(engine):
    """All that a person would compare between two boards."""
    shown = ("label", "chip", "source", "parent", "title", "outcome", "tests", "files", "usage", "count")
    return {
        row["id"]: ({name: row[name] for name in shown}, steps(engine, row["id"])) for row in engine.rows().values()
    }
