"""The board beside agentsview, on one history and in one run.

An argument gives the history: a number of synthetic sessions, or a folder of transcripts like `~/.claude/projects`,
which is copied and never changed. Words to search for may follow it.

agentsview is installed into `.agents/`, and runs in a scratch HOME in a network namespace with only loopback.
"""

import contextlib
import http.client
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from pathlib import Path

from tests.benchmarks.corpus import Writer, make_corpus
from tests.benchmarks.harness import Report, cpu_seconds, percentile, resident_bytes
from tests.support import BOARD, free_port

AGENTSVIEW_VERSION = "0.46.1"
VENV = Path(__file__).parents[2] / ".agents" / f"agentsview-{AGENTSVIEW_VERSION}"
SYNTHETIC_WORDS = "migration schema index query retry timeout parser stream buffer commit branch build deploy".split()
REAL_WORDS = "migration checkpoint test error goroutine".split()
SYNTHETIC_TARGETS = {"import": 4, "restart": 1.2, "search": 10, "usage": 5, "stream": 10, "memory": 2.5}
REAL_TARGETS = {"import": 1.5, "restart": 1.2, "search": 1.5, "stream": 10, "memory": 2.5}
LONGEST_WAIT = 1200
SETTLED_AFTER = 10


class Contender:
    """A server in a HOME of its own. A subclass says how to ask it each thing."""

    environment = {}
    headers = {}

    def __init__(self, home, sessions=None):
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
        """Asks less often as time passes, so that the questions add little work and at most 2% to the time."""
        began = time.perf_counter()
        self.start()
        while time.perf_counter() - began < LONGEST_WAIT:
            assert self.process.poll() is None, (self.home / "output.log").read_text()
            with contextlib.suppress(ConnectionError):
                if is_reached():
                    return time.perf_counter() - began
            time.sleep(max(pause, (time.perf_counter() - began) / 50))
        raise TimeoutError

    def lists_all(self):
        return self.listed() >= self.sessions

    def imported(self):
        """How many sessions are listed, and how many hold the rare word of the synthetic ones. None before the end."""
        found = len(self.search("zebraneedle"))
        return (self.listed(), found) if found else None


class Board(Contender):
    def command(self):
        return [*BOARD, "serve", "--port", str(self.port), "--no-open"]

    def listed(self):
        return self.ask("/api/sessions?limit=50&source=claude")["total"]

    def imported(self):
        return super().imported() if self.ask("/healthz")["caughtUp"] else None

    def search(self, word):
        return self.ask(f"/api/search?q={urllib.parse.quote(word)}&limit=50")["hits"]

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
        return self.ask(f"/api/v1/search?q={urllib.parse.quote(word)}&limit=50&sort=recency")["results"]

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
    seconds = contender.seconds_from_start_until(contender.lists_all, 0.005)
    time.sleep(3)
    contender.stop()
    return seconds


def search(contender, word):
    began = time.perf_counter()
    assert contender.search(word), f"{word!r} is in no session: name other words after the folder"
    return 1000 * (time.perf_counter() - began)


def searches(contenders, words):
    """Each word is asked five times. Its first time is also given alone, since no cache of replies can help there."""
    for contender in contenders:
        search(contender, "zebraneedle")
    times = {contender: {word: [] for word in words} for contender in contenders}
    for word in words * 5:
        for contender in contenders:
            times[contender][word].append(search(contender, word))
    for contender, by_word in times.items():
        contender.figures["search"] = statistics.mean(map(statistics.median, by_word.values()))
        contender.figures["first search"] = statistics.mean(first for first, *_ in by_word.values())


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
    """The two count a folder's sessions differently, so an import ends when its own counts last change."""
    began, changes = time.perf_counter(), []

    def has_imported():
        state = contender.imported()
        if state and (not changes or state != changes[-1][0]):
            changes.append((state, time.perf_counter() - began, cpu_seconds(contender.process.pid)))
        return state

    with posting_meanwhile(contender) if isinstance(contender, Board) else contextlib.nullcontext() as posts:
        contender.seconds_from_start_until(has_imported, 0.02)
    while not has_imported() or time.perf_counter() - began < changes[-1][1] + SETTLED_AFTER:
        time.sleep(0.2)
    (contender.sessions, found), seconds, work = changes[-1]
    contender.figures |= {"import": seconds, "work": work, "posts": posts, "found": found}
    contender.stop()


def measure(contenders, transcript, words, days):
    for contender in contenders:
        first_import(contender)
    in_turns(contenders, "restart", restart, range(8))
    for contender in contenders:
        contender.seconds_from_start_until(contender.lists_all, 0.01)
    time.sleep(10)
    for contender in contenders:
        contender.figures["memory"] = resident_bytes(contender.process.pid) / 1e6
    searches(contenders, words)
    # Each period is new, so that neither can answer from a cache of replies.
    in_turns(contenders, "usage", usage, range(days, days + 12))
    for contender in contenders:
        contender.figures["stream"] = line_to_stream(contender, contender.home / transcript)


def fill(projects, history):
    """Returns a synthetic transcript, which gets the new lines. One is added to a folder's own for that."""
    if history.isdecimal():
        return max(make_corpus(projects, int(history)), key=lambda path: path.stat().st_mtime)
    shutil.copytree(history, projects)
    return make_corpus(projects, 1, seed=0)[0]


def megabytes_in(projects):
    return sum(path.stat().st_size for path in projects.rglob("*.jsonl")) / 1e6


def compare(history, *words):
    is_synthetic = history.isdecimal()
    words = words or (SYNTHETIC_WORDS if is_synthetic else REAL_WORDS)
    with tempfile.TemporaryDirectory(prefix="board-peer-", ignore_cleanup_errors=True) as folder:
        first, second = Path(folder, "board"), Path(folder, "agentsview")
        transcript = fill(first / ".claude/projects", history).relative_to(first)
        megabytes = megabytes_in(first)
        shutil.copytree(first, second)
        os.sync()  # or the first import would share the disk with the copying
        contenders = Board(first), Agentsview(second)
        try:
            measure(contenders, transcript, words, days=62 if is_synthetic else 730)
        finally:
            for contender in contenders:
                contender.stop()
    ours, theirs = (contender.figures for contender in contenders)
    assert ours["found"] == theirs["found"], "the two must have found the same synthetic sessions"
    if is_synthetic:  # in real transcripts the two differ on which requests count
        assert ours["tokens"] == theirs["tokens"] > 0, "the two must have summed up the same requests"
        assert {contender.sessions for contender in contenders} == {int(history)}
    listed = " and ".join(f"{contender.sessions:,}" for contender in contenders)
    print(f"{megabytes:,.0f} MB of transcripts. The board and agentsview {AGENTSVIEW_VERSION} list {listed} sessions.")
    targets = SYNTHETIC_TARGETS if is_synthetic else REAL_TARGETS
    with Report() as report:
        for name, what, unit in (
            ("import", "first import until all is searchable", "s"),
            ("work", "processor time until then", "s"),
            ("restart", "restart until the full list", "s"),
            ("search", "search, 50 newest hits with snippets", "ms"),
            ("first search", "the first search for each word", "ms"),
            ("usage", "usage by day, model and project", "ms"),
            ("stream", "transcript line to stream", "ms"),
            ("memory", "resident memory after a restart", "MB"),
        ):
            report.figure(what, ours[name], unit)
            report.figure("  agentsview", theirs[name], unit)
            report.figure("  agentsview's over the board's", theirs[name] / ours[name], "x", at_least=targets.get(name))
        report.figure("a post during the import, 99th percentile", percentile(ours["posts"], 0.99), "ms", at_most=50)


def install():
    if not any(VENV.glob("lib/*/site-packages/agentsview/bin/agentsview")):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        pip = [VENV / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"agentsview=={AGENTSVIEW_VERSION}"], check=True)


def again_with_only_loopback(arguments):
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    command = [sys.executable, "-m", __spec__.name, "--confined", *arguments]
    # Root can make a network namespace by itself; anyone else needs a user namespace around it.
    for flags in ("-n", "-rn") if shutil.which("unshare") else ():
        confined = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*confined, "true"], env=environment, capture_output=True).returncode == 0:
            return subprocess.run([*confined, *command], env=environment).returncode
    return "This benchmark needs `unshare` and `ip`, to keep the peer off the network."


def history_in(arguments, default):
    history = arguments[0] if arguments else default
    if not (history.isdecimal() or Path(history).is_dir()):
        sys.exit(f"{history} is neither a number of sessions nor a folder of transcripts.")
    return history


def main():
    if sys.argv[1:2] == ["--confined"]:
        return compare(*sys.argv[2:])
    history = history_in(sys.argv[1:], "1000")
    install()
    sys.exit(again_with_only_loopback([history, *sys.argv[2:]]))


if __name__ == "__main__":
    main()
