"""What the benchmarks share: a scratch board, a bounded load on loopback, and one way to print a figure."""

import contextlib
import selectors
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support import Daemon


@contextlib.contextmanager
def scratch_board():
    """A board in a scratch HOME, not started yet."""
    with tempfile.TemporaryDirectory(prefix="board-bench-", ignore_cleanup_errors=True) as folder:
        daemon = Daemon(folder)
        try:
            yield daemon
        finally:
            daemon.close()


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid):
    """Of the process, and of its children, living or ended."""
    return sum(sum(process.cpu_times()[:4]) for process in family(pid))


def resident_bytes(pid):
    return sum(process.memory_info().rss for process in family(pid))


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def sampled_during(work, sample):
    """The result of `work`, and what `sample` gave, again and again, while it ran."""
    samples, is_done = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        result.add_done_callback(lambda _: is_done.set())
        while not is_done.wait(0.002):
            samples.append(sample())
    return result.result(), samples


def post_time(board):
    """In milliseconds, on a new connection, which is how a hook sends."""
    began = time.perf_counter()
    with socket.create_connection(("127.0.0.1", board.port), timeout=60) as connection:
        connection.sendall(post_request("/api/events", b'{"session":"other","kind":"edit","summary":"did a thing"}'))
        reply = b""
        while not reply.endswith(b"}") and (chunk := connection.recv(4096)):
            reply += chunk
    assert reply.startswith(b"HTTP/1.1 200"), reply
    return 1000 * (time.perf_counter() - began)


def post_request(path, body):
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)


def requests_a_second(port, requests, seconds, connections=16):
    """Keeps each connection busy with `requests(n)`, its nth request. Every reply must be a 200 with a JSON body."""
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as sockets:
        for sent in range(connections):
            connection = sockets.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(requests(sent))
        began = time.perf_counter()
        answered = 0
        while selector.get_map():
            ready = selector.select(30)
            assert ready, "the server stopped answering"
            for key, _ in ready:
                key.data.extend(chunk := key.fileobj.recv(4096))
                assert chunk, "the server closed the connection"
                if key.data.endswith(b"}"):
                    assert key.data.startswith(b"HTTP/1.1 200"), key.data
                    key.data.clear()
                    answered += 1
                    if time.perf_counter() - began < seconds:
                        key.fileobj.sendall(requests(connections + answered))
                    else:
                        selector.unregister(key.fileobj)
        return answered / (time.perf_counter() - began)


class Report:
    """Prints figures as they come, and exits 1 at the end if any missed its bound."""

    def __init__(self):
        self._missed = False

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure is None and self._missed:
            sys.exit(1)

    def figure(self, what, value, unit="", at_least=None, at_most=None):
        missed = (at_least is not None and value < at_least) or (at_most is not None and value > at_most)
        self._missed |= missed
        bound = f"at least {at_least}" if at_least is not None else f"at most {at_most}" if at_most is not None else ""
        shown = f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
        print(f"{what:62} {shown:>9} {unit:5} {bound}{'  MISSED' if missed else ''}".rstrip(), flush=True)
