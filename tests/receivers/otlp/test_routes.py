"""The OTLP routes of a real daemon: encodings, limits, refusals, masking and a crash."""

import gzip
import json
import socket
import subprocess
import sys

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from tests.receivers.otlp.exporting import TRACE, as_protobuf, request, span
from tests.receivers.otlp.test_conventions import CHAT, agent, says
from tests.support import eventually, files_holding

PROTOBUF, JSON = {"content-type": "application/x-protobuf"}, {"content-type": "application/json"}
GZIP = {"content-encoding": "gzip"}
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def chat(number, **more):
    return span(number, 1, (1, 2), CHAT | more)


def test_every_encoding_is_taken_and_what_was_acknowledged_survives_a_kill(daemon):
    board = daemon.start("--no-follow")
    post = board.http.post
    # A CLI that is exiting hangs up without waiting for the reply, here while the board still imports protobuf.
    last = as_protobuf(request([span(2, 0, (1, 2), CHAT | {"session.id": "s"}, trace="cd" * 16)]))
    head = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"
    with socket.create_connection(("127.0.0.1", board.port), timeout=30) as connection:
        connection.sendall(head + b"Content-Length: %d\r\n\r\n" % len(last) + last)
    eventually(lambda: board.row("s").get("outcome"), "done")

    secretive = chat(2, **{"gen_ai.input.messages": says("user", f"Use {SECRET}"), "gen_ai.agent.name": SECRET})
    reply = post("/v1/traces", content=as_protobuf(request([secretive])), headers=PROTOBUF)
    assert (reply.status_code, reply.headers["content-type"], reply.content) == (200, PROTOBUF["content-type"], b"")
    zipped = gzip.compress(json.dumps(request([chat(3)])).encode())
    assert post("/v1/traces", content=iter([zipped[:9], zipped[9:]]), headers=JSON | GZIP).json() == {}
    assert post("/v1/metrics", json={"resourceMetrics": [{"scopeMetrics": [{"metrics": [{}]}]}]}).json() == {}
    assert post("/v1/logs", content=b"", headers=PROTOBUF).status_code == 200
    assert post("/api/events", content=gzip.compress(b'{"session": "s"}'), headers=GZIP).json()["accepted"] == 1

    # One span that cannot be read, between two that can.
    broken = request([chat(4), chat(5), chat(6)])
    broken["resourceSpans"][1]["scopeSpans"][0]["spans"][0]["spanId"] = "not hex"
    partial = post("/v1/traces", json=broken).json()["partialSuccess"]
    assert (partial["rejectedSpans"], "spanId is not hex" in partial["errorMessage"]) == ("1", True)
    not_utf8 = as_protobuf(request([chat(7), chat(8, note="XXXX")])).replace(b"XXXX", b"\xff" * 4)
    reply = post("/v1/traces", content=not_utf8, headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    assert "Spans and log records skipped: 2" in json.dumps(board.get("/api/doctor"))

    large = as_protobuf(request([chat(9, padding="x" * (2 << 20))]))  # which a worker decodes
    assert post("/v1/traces", content=large, headers=PROTOBUF).status_code == 200
    assert files_holding(board.home, SECRET) == []
    board.restart(kill=True)
    assert board.row(TRACE)["usage"]["input"] == 600
    post("/v1/traces", json=request([span(1, 0, (0, 3), agent("Nell", **{"session.id": "order-7"}))]))
    assert board.rows().keys() == {"s", "order-7"}
    assert (board.row("order-7")["label"], board.row("order-7")["usage"]["input"]) == ("Nell", 600)


def test_each_refusal_has_the_status_that_exporters_expect(daemon):
    board = daemon.start("--no-follow")
    good = as_protobuf(request([chat(2)]))
    bomb = gzip.compress(bytes(1 << 20)) * 2000
    for path, body, headers, status, words in [
        ("/v1/traces", b"{", JSON, 400, "not OTLP traces in JSON"),
        ("/v1/traces", b"[]", JSON, 400, "not OTLP traces in JSON"),
        ("/v1/logs", b'{"resourceLogs": 5}', JSON, 400, "not OTLP logs in JSON"),
        ("/v1/traces", good[:-3], PROTOBUF, 400, "cut short"),
        ("/v1/metrics", b"not protobuf", PROTOBUF, 400, "not OTLP metrics in protobuf"),
        ("/v1/traces", gzip.compress(good)[:-9], PROTOBUF | GZIP, 400, "not gzip"),
        ("/v1/traces", bomb, PROTOBUF | GZIP, 413, "once unzipped"),
        ("/api/events", bomb, JSON | GZIP, 413, "once unzipped"),
        ("/v1/traces", b'{"resourceSpans": [' + b"{}," * 2_000_000 + b"{}]}", JSON, 413, "smaller batches"),
        ("/v1/traces", good, PROTOBUF | {"content-encoding": "zstd"}, 415, "send gzip"),
        ("/v1/traces", good, {"content-type": "text/plain"}, 415, "Content-Type"),
    ]:
        reply = board.http.post(path, content=body, headers=headers)
        is_protobuf = headers["content-type"] == PROTOBUF["content-type"]
        said = (
            ExportTracePartialSuccess.FromString(reply.content).error_message if is_protobuf else reply.json()["detail"]
        )
        assert (reply.status_code, words in said) == (status, True), said
    assert board.rows() == {}

    board.home.joinpath("spans.db").write_bytes(b"damaged" * 1000)
    reply = board.http.post("/v1/traces", content=good, headers=PROTOBUF)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
    assert board.http.post("/v1/traces", content=good, headers=PROTOBUF).status_code == 200
    assert board.row(TRACE)["usage"]["input"] == 100


def test_a_start_does_not_import_protobuf():
    program = "import sys, board.web.app; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0
