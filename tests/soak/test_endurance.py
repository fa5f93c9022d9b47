"""Many readers, and steady use for a long time."""

import contextlib
import itertools
import socket
import statistics
import time

import psutil
import pytest

from tests.agents.feeding import recorded_hooks
from tests.benchmarks.corpus import Writer
from tests.support import eventually, json_lines

MEGABYTE = 10**6


@contextlib.contextmanager
def unread_streams(board, count):
    with contextlib.ExitStack() as held:
        for path in itertools.islice(itertools.cycle([b"/api/stream", b"/api/stream?session=s0"]), count):
            connection = held.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            connection.connect(("127.0.0.1", board.port))
            connection.sendall(b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % path)
        yield


@pytest.mark.fresh_processes
def test_streams_that_nobody_reads_hold_up_no_other_and_hold_little_memory(board, length):
    process = psutil.Process(board.process.pid)
    board.post("s0")
    count = length(200, 2000)
    with unread_streams(board, 95), contextlib.ExitStack() as held:
        readers = [held.enter_context(board.stream("/api/stream?session=s0", seconds=600)) for _ in range(5)]
        before = process.memory_info().rss
        for number in range(0, count, 50):
            board.send(
                [{"session": "s0", "summary": n, "detail": "word " * 10_000} for n in range(number, number + 50)]
            )
            for frames in readers:
                assert [int(next(frames)[2]["summary"]) for _ in range(50)] == list(range(number, number + 50))
        # Held for each of the 47 stalled event streams, what was sent would take 470 MB or more.
        assert process.memory_info().rss - before < 100 * MEGABYTE
    eventually(lambda: len(process.net_connections()) < 10)


@pytest.mark.fresh_processes
def test_memory_and_open_files_stay_flat(daemon, outputs, length):
    transcript = daemon.user_home / ".claude/projects/shop/followed.jsonl"
    transcript.parent.mkdir(parents=True)
    process = psutil.Process(daemon.start().process.pid)
    lines = Writer(1).lines("followed", "/home/dev/shop", time.time() - 10**6)
    payloads = recorded_hooks("headless-basic")
    samples = []
    began = time.monotonic()
    for turn in itertools.count():
        for n in range(20):
            event = {"session": f"s{n}", "id": turn, "kind": "edit", "file": f"{turn % 50}.py", "name": "Nell"}
            daemon.send([event | {"running": True}, event, event | {"ok": True, "usage": {"input": 5, "cost": 0.01}}])
        for payload in payloads[turn % 6 :: 6]:
            daemon.http.post("/hooks/claude", json=payload | {"session_id": f"hooked-{turn // 6}"}).raise_for_status()
        if turn % 20 == 0:
            outputs.cause_notifications()
        with transcript.open("a") as file:
            file.write(json_lines(*itertools.islice(lines, 4)))
        with unread_streams(daemon, 2):
            for path in ("/", "/s/s0", "/api/usage", "/api/sessions", "/api/search?q=edit"):
                daemon.http.get(path).raise_for_status()
        samples.append((process.memory_info().rss, process.num_fds(), process.num_threads()))
        if len(samples) >= 12 and time.monotonic() - began > length(0, 600):
            break
        time.sleep(length(0, 0.2))
    third = len(samples) // 3
    middle, end = (
        map(statistics.median, zip(*part, strict=True)) for part in (samples[third:-third], samples[-third:])
    )
    memory, files, threads = (late - early for early, late in zip(middle, end, strict=True))
    print(f"over {turn + 1} turns: memory {memory / MEGABYTE:+.1f} MB, open files {files:+}, threads {threads:+}")
    assert memory < 15 * MEGABYTE and files < 8 and threads < 4
    outputs.check(may_repeat=False)
