"""The board beside agentsview, on one history and in one run. An argument gives the number of sessions.

agentsview is installed into `.agents/`, and runs in a scratch HOME in a network namespace with only loopback.
"""

import contextlib
import http.client
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.benchmarks.corpus import Writer, make_corpus
from tests.benchmarks.harness import Report, cpu_seconds, percentile, resident_bytes
from tests.support import BOARD, free_port

AGENTSVIEW_VERSION = "0.46.1"
VENV = Path(__file__).parents[2] / ".agents" / f"agentsview-{AGENTSVIEW_VERSION}"
COMMON_WORDS = "migration schema index query retry timeout parser stream buffer commit branch build deploy".split()
LONGEST_WAIT = 1200


class Contender:
    """A server in a HOME of its own. A subclass says how to ask it each thing."""

    environment = {}
    headers = {}

    def __init__(self, home, sessions):
        self.home, self.sessions = home, sessions
        self.port = free_port()
        self.process = None
        self.figures = {}

    def start(self):
        environment = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": "UTC"}
        with (self.home / "output.log").open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), env=environment | self.environment, cwd=self.home, stdout=output, stderr=output
            )

    def stop(self):
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(60)
            except subprocess.TimeoutExpired:
                self.process.kill()
            self.process = None

    @contextlib.contextmanager
    def request(self, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST" if body else "GET", path, body, self.headers)
            reply = connection.getresponse()
            if reply.status != 200:
                raise ConnectionError(f"{path}: {reply.status} {reply.read(200)}")
            yield reply

    def ask(self, path, body=None):
        with self.request(path, body) as reply:
            return json.load(reply)

    def seconds_from_start_until(self, is_reached, pause):
        began = time.perf_counter()
        self.start()
        while time.perf_counter() - began < LONGEST_WAIT:
            assert self.process.poll() is None, (self.home / "output.log").read_text()
            with contextlib.suppress(ConnectionError):
                if is_reached():
                    return time.perf_counter() - began
            time.sleep(pause)
        raise TimeoutError

    def lists_all(self):
        return self.listed() >= self.sessions

    def finds_all(self):
        return self.lists_all() and len(self.search("zebraneedle")) == math.ceil(self.sessions / 100)


class Board(Contender):
    def command(self):
        return [*BOARD, "serve", "--port", str(self.port), "--no-open"]

    def listed(self):
        return self.ask("/api/sessions?limit=50&source=claude")["total"]

    def finds_all(self):
        return self.ask("/api/search?q=")["caughtUp"] and super().finds_all()

    def search(self, word):
        return self.ask(f"/api/search?q={word}&limit=50")["hits"]

    def output_tokens(self, since):
        """Asks for three groupings, since the peer's one summary holds days, models and projects."""
        reports = [self.ask(f"/api/usage?by={by}&since={since}") for by in ("day", "model", "project")]
        return reports[0]["total"]["output"]

    def stream_of(self, session):
        return f"/api/stream?session={session}", b"event: event"


class Agentsview(Contender):
    environment = {"AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1", "DO_NOT_TRACK": "1"}

    def command(self):
        # The program itself, so that its Python launcher's time and memory do not count against it.
        program = next(VENV.glob("lib/*/site-packages/agentsview/bin/agentsview"))
        return [program, "serve", "--port", str(self.port), "--no-browser", "--no-update-check"]

    def listed(self):
        return self.ask("/api/v1/sessions?limit=50&include_one_shot=true&include_automated=true")["total"]

    def search(self, word):
        return self.ask(f"/api/v1/search?q={word}&limit=50&sort=recency")["results"]

    def output_tokens(self, since):
        until = time.strftime("%Y-%m-%d", time.gmtime())
        return self.ask(f"/api/v1/usage/summary?from={since}&to={until}&timezone=UTC")["totals"]["outputTokens"]

    def stream_of(self, session):
        return f"/api/v1/sessions/{session}/watch", b"event: session_updated"


@contextlib.contextmanager
def posting_meanwhile(board):
    """Yields the milliseconds that each of 20 posts a second takes."""
    delays, done = [], threading.Event()

    def post():
        while not done.wait(0.05):
            with contextlib.suppress(ConnectionError):
                began = time.perf_counter()
                board.ask("/api/events", '{"session": "busy", "summary": "a step"}')
                delays.append(1000 * (time.perf_counter() - began))

    (thread := threading.Thread(target=post)).start()
    try:
        yield delays
    finally:
        done.set()
        thread.join()
        del delays[:1]  # it waited for the start itself


def in_turns(contenders, name, measure, subjects):
    """A slow spell of the machine then falls on both alike. The first round only warms up."""
    rounds = [[measure(contender, subject) for contender in contenders] for subject in subjects]
    for contender, values in zip(contenders, zip(*rounds[1:], strict=True), strict=True):
        contender.figures[name] = statistics.median(values)


def restart(contender, _):
    seconds = contender.seconds_from_start_until(contender.lists_all, 0.01)
    time.sleep(3)
    contender.stop()
    return seconds


def search(contender, word):
    began = time.perf_counter()
    assert contender.search(word)
    return 1000 * (time.perf_counter() - began)


def usage(contender, days_ago):
    began = time.perf_counter()
    since = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400 * days_ago))
    contender.figures["tokens"] = contender.output_tokens(since)
    return 1000 * (time.perf_counter() - began)


def line_to_stream(contender, path):
    lines = Writer(2).lines(path.stem, "/home/dev/code/billing", time.time() - 600)
    address, announcement = contender.stream_of(path.stem)
    delays = []
    for _, line in zip(range(7), (line for line in lines if line["type"] == "assistant"), strict=False):
        with contender.request(address) as stream:
            time.sleep(random.uniform(1, 2))
            began = time.perf_counter()
            with path.open("a") as file:
                file.write(json.dumps(line) + "\n")
            while not stream.readline().startswith(announcement):
                assert time.perf_counter() - began < 100
            delays.append(1000 * (time.perf_counter() - began))
    return statistics.median(delays)


def first_import(contender):
    with posting_meanwhile(contender) if isinstance(contender, Board) else contextlib.nullcontext() as posts:
        contender.figures["import"] = contender.seconds_from_start_until(contender.finds_all, 0.2)
    contender.figures |= {"posts": posts, "work": cpu_seconds(contender.process.pid)}
    time.sleep(10)  # for what either does after an import
    contender.stop()


def measure(contenders, transcript):
    for contender in contenders:
        first_import(contender)
    in_turns(contenders, "restart", restart, range(8))
    for contender in contenders:
        contender.seconds_from_start_until(contender.lists_all, 0.01)
    time.sleep(10)
    for contender in contenders:
        contender.figures["memory"] = resident_bytes(contender.process.pid) / 1e6
    # Each question is new, so that neither can answer from a cache of replies.
    in_turns(contenders, "search", search, COMMON_WORDS)
    in_turns(contenders, "usage", usage, range(62, 74))
    for contender in contenders:
        contender.figures["stream"] = line_to_stream(contender, contender.home / transcript)


def compare(sessions):
    with tempfile.TemporaryDirectory(prefix="board-peer-", ignore_cleanup_errors=True) as folder:
        first, second = Path(folder, "board"), Path(folder, "agentsview")
        newest = max(make_corpus(first / ".claude/projects", sessions), key=lambda path: path.stat().st_mtime)
        shutil.copytree(first, second)
        contenders = Board(first, sessions), Agentsview(second, sessions)
        try:
            measure(contenders, newest.relative_to(first))
        finally:
            for contender in contenders:
                contender.stop()
    ours, theirs = (contender.figures for contender in contenders)
    assert ours["tokens"] == theirs["tokens"] > 0, "the two must have summed up the same requests"
    print(f"{sessions:,} sessions of 200 lines, beside agentsview {AGENTSVIEW_VERSION}")
    with Report() as report:
        for name, what, unit, factor in (
            ("import", "first import until all is searchable", "s", 4),
            ("work", "processor time until then", "s", None),
            ("restart", "restart until the full list", "s", 1),
            ("search", "common-word search, 50 newest hits", "ms", 5),
            ("usage", "usage by day, model and project", "ms", 5),
            ("stream", "transcript line to stream", "ms", 10),
            ("memory", "resident memory after a restart", "MB", 1.5),
        ):
            report.figure(what, ours[name], unit)
            report.figure("  agentsview", theirs[name], unit)
            report.figure("  agentsview's over the board's", theirs[name] / ours[name], "x", at_least=factor)
        report.figure("a post during the import, 99th percentile", percentile(ours["posts"], 0.99), "ms", at_most=50)


def install():
    if not any(VENV.glob("lib/*/site-packages/agentsview/bin/agentsview")):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        pip = [VENV / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"agentsview=={AGENTSVIEW_VERSION}"], check=True)


def again_with_only_loopback():
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--confined"]
    # Root can make a network namespace by itself; anyone else needs a user namespace around it.
    for flags in ("-n", "-rn") if shutil.which("unshare") else ():
        confined = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*confined, "true"], env=environment, capture_output=True).returncode == 0:
            return subprocess.run([*confined, *command], env=environment).returncode
    return "This benchmark needs `unshare` and `ip`, to keep the peer off the network."


def main():
    if "--confined" in sys.argv:
        compare(int(sys.argv[1]) if len(sys.argv) > 2 else 1000)
    else:
        install()
        sys.exit(again_with_only_loopback())


if __name__ == "__main__":
    main()
