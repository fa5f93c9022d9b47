"""How long other requests wait while the board drops Codex's spans, and what the worst bodies cost in memory."""

import gzip
import json
import time

import httpx2

from tests.benchmarks.harness import Report, percentile, post_time, resident_bytes, sampled_during, scratch_board
from tests.receivers.otlp.exporting import as_protobuf, attributes, request, span
from tests.receivers.otlp.test_conventions import TALK

JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
LIMIT = 32 << 20


def codex_spans(count):
    """As large as Codex's own, which mostly say where in its source they were made."""
    values = {"code.file.path": "core/src/session/turn.rs", "code.module.name": "codex_core::session::turn"}
    values |= {"code.line.number": 412, "thread.id": 4, "thread.name": "tokio-rt-worker", "target": "codex_core"}
    values |= {"busy_ns": 81234, "idle_ns": 1234}
    spans = [span(number + 2, 1, (0, 1), values, name="build_prompt")["span"] for number in range(count)]
    resource = {"attributes": attributes({"service.name": "codex_exec"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def export(board, body, headers):
    """Returns the status, and the seconds that the exporter waited."""
    began = time.perf_counter()
    reply = httpx2.post(
        f"{board.url}/v1/traces", content=body, headers=headers, timeout=120, trust_env=False, verify=False
    )
    return reply.status_code, time.perf_counter() - began


def length_delimited(number, data):
    size, header = len(data), bytearray([number << 3 | 2])
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(header) + bytes([size]) + data


def main(report, board):
    _, quiet = sampled_during(lambda: time.sleep(1), lambda: post_time(board))
    report.figure("a post, with no telemetry, 95th percentile", percentile(quiet, 0.95), "ms")
    turn = codex_spans(2000)
    for name, body, headers, times in [
        ("JSON", json.dumps(turn).encode(), JSON, 30),
        ("protobuf", as_protobuf(turn), PROTOBUF, 30),
        ("JSON", json.dumps(codex_spans(40_000)).encode(), JSON, 1),
    ]:
        export(board, body, headers)
        replies, waits = sampled_during(
            lambda body=body, headers=headers, times=times: [export(board, body, headers) for _ in range(times)],
            lambda: post_time(board),
        )
        assert {status for status, _ in replies} == {200}
        what = f"{len(body) / 1e6:.1f} MB of Codex's spans in {name}"
        report.figure(f"dropping {what}", 1000 * percentile([took for _, took in replies], 0.5), "ms")
        report.figure("  a post meanwhile, 95th percentile", percentile(waits, 0.95), "ms", at_most=50)
        report.figure("  the slowest", max(waits), "ms")

    requests = as_protobuf(
        request([span(number + 2, 1, (number - 10**7, number - 10**7), TALK) for number in range(1000)])
    )
    (status, took), waits = sampled_during(lambda: export(board, requests, PROTOBUF), lambda: post_time(board))
    assert status == 200
    report.figure("storing a trace of 1,000 model requests", took, "s")
    report.figure("  a post meanwhile, 95th percentile", percentile(waits, 0.95), "ms")
    report.figure("  the slowest", max(waits), "ms")

    one_huge_span = length_delimited(1, length_delimited(2, length_delimited(2, b"\x4a\x00" * (LIMIT // 2 - 20))))
    for name, body in [
        ("2 GB of zeros, zipped", gzip.compress(bytes(1 << 20)) * 2000),
        ("a span of 16 million attributes, zipped", gzip.compress(one_huge_span)),
    ]:
        board.restart()
        _, sizes = sampled_during(
            lambda body=body: export(board, body, PROTOBUF | {"content-encoding": "gzip"}),
            lambda: resident_bytes(board.process.pid),
        )
        report.figure(f"memory with its workers, given {name}", max(sizes) / 2**20, "MiB", at_most=800)


if __name__ == "__main__":
    with Report() as report, scratch_board() as board:
        main(report, board.start("--no-follow"))
