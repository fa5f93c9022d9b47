"""The same questions of a team's board, and of one with a tenth of its history. Each has two servers.

The argument is the number of sessions, 20,000 unless it is given. That size needs about 5 GB of scratch space.
"""

import contextlib
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from board.model.forwarding import PATH
from board.model.receiving import Origin
from board.team import schema, tokens
from board.team.cluster import Cluster
from board.team.connecting import checked_address, connected
from tests.benchmarks.corpus import COMMON_WORDS
from tests.benchmarks.harness import Report, cpu_seconds
from tests.benchmarks.team_corpus import EVENTS_A_SESSION, MEMBERS, TeamCorpus
from tests.support import bearer
from tests.team.servers import Server

ROUNDS = 15
SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "2GB"}
_SENDERS_AT_ONCE = 4


class Team:
    """A database of its own, with two servers. `stack` stops them."""

    def __init__(self, cluster, sessions, now, stack):
        self.corpus = TeamCorpus(sessions, now)
        url = cluster.create_database(f"team_{sessions}")
        self.sql = stack.enter_context(connected(checked_address(url)))
        schema.prepare(self.sql)
        self.sql.execute("SET statement_timeout = 0")
        self._secrets = [tokens.create(self.sql, f"member{member}", ["post"]) for member in range(MEMBERS)]
        reader = tokens.create(self.sql, "reader", ["read"])
        self.servers = []
        for _ in range(2):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="board-bench-"))
            self.servers.append(stack.enter_context(contextlib.closing(Server(Path(folder), url, reader))).start())

    def forward(self, member, numbers=()):
        """Returns the size of the batch."""
        return self.send(member, self.corpus.batch(member, numbers), [EVENTS_A_SESSION] * len(numbers))

    def send(self, member, body, lines_afterwards):
        headers = bearer(self._secrets[member]) | {"content-encoding": "gzip"}
        reply = self.servers[member % 2].http.post(PATH, content=body, headers=headers, timeout=600)
        receipts = reply.raise_for_status().json().get("receipts", [])
        assert [receipt["held"]["lines"] for receipt in receipts] == lines_afterwards
        return len(body)

    def load(self):
        """Returns the bytes that were sent. It ends with what autovacuum would soon do."""
        with ThreadPoolExecutor(_SENDERS_AT_ONCE) as senders:
            sent = sum(senders.map(lambda batch: self.forward(*batch), self.corpus.batches()))
        self.sql.execute("VACUUM ANALYZE")
        assert self.servers[0].get("/api/sessions", limit=1)["total"] == self.corpus.sessions
        return sent

    def milliseconds(self, address, turn):
        began = time.perf_counter()
        self.servers[turn % 2].http.get(address).raise_for_status()
        return 1000 * (time.perf_counter() - began)


def questions(corpus):
    """For each, an address for every round. No session is opened twice, so none comes from a server's cache."""
    sessions = [Origin(f"member{one}", f"{one:032x}", "").id_of(f"s{one}") for one in range(ROUNDS)]
    month = "since=30d&tz=America/New_York"
    searches = {
        "a common word": COMMON_WORDS[20:35],
        "a word in 1 of 100 events": corpus.words_in(1 / 100),
        "a word in 1 of 1,000 events": corpus.words_in(1 / 1000),
        "a word in 1 of 10,000 events": ["zebraneedle&limit=10"],
        "a word in no event": ["nowhereneedle"],
        "a phrase of common words": [f'"the {word}"' for word in COMMON_WORDS[20:35]],
        "a common word of one owner": [f"migration&owner=member{one}" for one in range(ROUNDS)],
    }
    return {
        "the list": ["/api/sessions?limit=50"],
        "the list of one project": ["/api/sessions?limit=10&project=billing-0"],
        "the history's page": ["/history"],
        "the board's page": ["/"],
        "a session's page": [f"/s/{session}" for session in sessions],
        **{f"a month's usage by {by}": [f"/api/usage?by={by}&{month}"] for by in ("owner", "project", "model", "day")},
        "the page of a month's usage": [f"/usage?by=owner&{month}"],
        **{f"a search for {what}": [f"/api/search?q={one}" for one in typed] for what, typed in searches.items()},
        "the page of a search": [f"/search?q={word}" for word in COMMON_WORDS[20:35]],
    }


def compare(report, small, large):
    """The two boards take turns, so that a change in the machine's speed meets both."""
    for what, addresses in questions(large.corpus).items():
        times = {small: [], large: []}
        for team in times if what == "the board's page" else ():
            for member in range(MEMBERS):
                team.forward(member)  # a silent member's sessions would not be on that page
        for turn in range(ROUNDS):
            for team in times:
                times[team].append(team.milliseconds(addresses[turn % len(addresses)], turn))
        before, after = (statistics.median(times[team][2:]) for team in times)
        report.figure(f"{what}, {small.corpus.sessions:,} sessions", before, "ms")
        report.figure(f"  {large.corpus.sessions:,} sessions", after, "ms")
        report.figure("  growth", after / before, "×", at_most=2)


@contextlib.contextmanager
def costs(report, cluster, team, what, count):
    """Reports what each of `count` things, which the block sends, has cost."""

    def used():
        [(stored, logged)] = team.sql.execute(
            "SELECT pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::bigint"
        )
        return {
            ("processor time in the servers", "µs"): 1e6 * sum(cpu_seconds(one.process.pid) for one in team.servers),
            ("processor time in PostgreSQL", "µs"): 1e6 * _cpu_of(cluster),
            ("stored, with indexes", "bytes"): stored,
            ("written to the write-ahead log", "bytes"): logged,
        }

    before = used()
    yield
    for (name, unit), after in used().items():
        report.figure(f"each {what}: {name}", (after - before[name, unit]) / count, unit)


def load_and_count(report, cluster, team):
    events, began = team.corpus.sessions * EVENTS_A_SESSION, time.perf_counter()
    with costs(report, cluster, team, "event", events):
        sent = team.load()
        report.figure(f"forwarding {events:,} events", time.perf_counter() - began, "s")
        report.figure("each event: sent", sent / events, "bytes")


def count_live_traffic(report, cluster, team):
    """A member that is up to date sends each event in a batch of its own, and heartbeats between them."""
    turns = [(member, step) for step in range(1, ROUNDS + 1) for member in range(MEMBERS)]
    with costs(report, cluster, team, "live event", len(turns)):
        for member, step in turns:
            team.send(member, team.corpus.live_batch(member, step), [EVENTS_A_SESSION + step])
    with costs(report, cluster, team, "heartbeat", len(turns)):
        for member, _ in turns:
            team.forward(member)


def _cpu_of(cluster):
    """PostgreSQL's processes come and go, so one may end while they are counted."""
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            return cpu_seconds(cluster.processes()[0].pid)


def main(sessions):
    now = time.time()
    with Report() as report, Cluster(SETTINGS) as cluster, contextlib.ExitStack() as stack:
        large = Team(cluster, sessions, now, stack)
        load_and_count(report, cluster, large)
        small = Team(cluster, sessions // 10, now, stack)
        small.load()
        compare(report, small, large)
        count_live_traffic(report, cluster, large)


if __name__ == "__main__":
    given = sys.argv[1:] or ["20000"]
    if len(given) > 1 or not given[0].isdecimal() or int(given[0]) < 10 * ROUNDS:
        sys.exit(f"The one argument is the number of sessions, at least {10 * ROUNDS}.")
    main(int(given[0]))
