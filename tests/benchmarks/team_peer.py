"""A team's board beside agentsview's `pg push` and `pg serve`, on one PostgreSQL and one history.

The argument is a number of sessions, 300 unless it is given, or a folder like `~/.claude/projects`, which is copied.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from board.forward.settings import home_id, own_key
from board.model.receiving import Origin
from board.system.home import Home
from board.team.cluster import SUPERUSER, Cluster
from tests.benchmarks.harness import Report, cpu_seconds
from tests.benchmarks.peer import (
    AGENTSVIEW_VERSION,
    LONGEST_WAIT,
    Agentsview,
    Contender,
    fill,
    history_in,
    install,
    line_to_stream,
    megabytes_in,
)
from tests.soak.network import CONFINED
from tests.support import BOARD, Daemon, bearer, eventually

SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "2GB"}


def wait_until(is_reached):
    deadline = time.monotonic() + LONGEST_WAIT
    while not is_reached():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def work_of_all():
    """The processor time of every process that this one has started, PostgreSQL's too."""
    return cpu_seconds(os.getpid()) - sum(psutil.Process().cpu_times()[:2])


class Ours(Contender):
    """A server of the team's board, and the one member's daemon."""

    def __init__(self, home, database_url, stack):
        super().__init__(home, None)
        self.environment = {"BOARD_DATABASE_URL": database_url}
        self._member = stack.enter_context(contextlib.closing(Daemon(home)))

    def command(self):
        return [*BOARD, "team", "serve", "--port", str(self.port)]

    def prepare(self):
        self._token, reader = (
            self._member.cli("team", "token", scope, "--scope", scope, env=self.environment).stdout.strip()
            for scope in ("post", "read")
        )
        self.headers = bearer(reader)
        self.seconds_from_start_until(lambda: self.ask("/healthz"), 0.1)

    def import_history(self):
        self._member.start(caught_up=False)
        wait_until(lambda: self._member.get("/healthz")["caughtUp"])

    def copy(self):
        def is_up_to_date():
            status = self._member.http.post("/ui/forwarding", headers=owner).json()
            return not (status["behind"] or status["isChecking"])

        owner = self._member.owner()
        url = f"http://127.0.0.1:{self.port}"
        self._member.cli("forward", url, "--share", "all", env={"BOARD_TOKEN": self._token}).check_returncode()
        wait_until(is_up_to_date)

    def follow(self):
        """Checks that the copy was whole when the clock stopped. The member already sends each new line."""
        rows = self.ask("/api/sessions?limit=1")
        assert rows["total"] == self._member.get("/api/sessions", limit=1)["total"]
        assert self.ask("/api/usage")["total"] == self._member.get("/api/usage")["total"]
        return rows["total"]

    def stream_of(self, session):
        origin = Origin("post", home_id(own_key(Home(self._member.home))), "")
        return f"/api/stream?session={origin.id_of(session)}", b"event: event"

    def stop(self):
        self._member.stop()
        super().stop()


class Theirs(Agentsview):
    """`pg serve`, and the commands that push. Its waits are turned down as far as its options allow."""

    def __init__(self, home, database_url, stack):
        super().__init__(home, None)
        self.environment = self.environment | {"AGENTSVIEW_PG_URL": database_url, "AGENTSVIEW_NO_DAEMON": "1"}
        self._program, self._stack = super().command()[0], stack

    def command(self):
        return [self._program, "pg", *super().command()[1:], "--events-coalesce-interval", "0"]

    def prepare(self):
        """A push of nothing makes its tables and stores its price list, so that neither is timed."""
        (empty := self.home / "empty").mkdir()
        assert self._begin("pg", "push", home=empty).wait() == 0

    def import_history(self):
        assert self._begin("sync").wait() == 0

    def copy(self):
        assert self._begin("pg", "push").wait() == 0

    def follow(self):
        self._stack.callback(self._begin("pg", "push", "--watch", "--debounce", "1ms").kill)
        self.seconds_from_start_until(self.listed, 0.1)
        eventually(lambda: "Watching" in (self.home / "push.log").read_text(), seconds=LONGEST_WAIT)
        return self.listed()

    def _begin(self, *arguments, home=None):
        environment = {"HOME": str(home or self.home), "PATH": os.environ["PATH"], "TZ": "UTC"} | self.environment
        with (self.home / "push.log").open("ab") as log:
            return subprocess.Popen([self._program, *arguments], env=environment, cwd=self.home, stdout=log, stderr=log)


def measure(kind, home, transcript, cluster):
    """One contender at a time, so that all processor time is its own."""
    figures = {}
    with contextlib.ExitStack() as stack:
        contender = kind(home, cluster.create_database(home.name), stack)
        stack.callback(contender.stop)
        contender.prepare()
        for name, step in (("import", contender.import_history), ("copy", contender.copy)):
            time.sleep(3)  # for what either does after a step
            began, work = time.perf_counter(), work_of_all()
            step()
            figures |= {name: time.perf_counter() - began, f"{name} work": work_of_all() - work}
        figures["sessions"] = contender.follow()
        with psycopg.connect(cluster.url(home.name, SUPERUSER), autocommit=True) as sql:
            sql.execute("VACUUM ANALYZE")
            sql.execute("CHECKPOINT")
            [(figures["size"],)] = sql.execute("SELECT pg_database_size(current_database()) / 1e6::float8")
        figures["stream"] = line_to_stream(contender, home / transcript)
    return figures


def compare(history):
    with tempfile.TemporaryDirectory(prefix="board-peer-") as folder, Cluster(SETTINGS) as cluster:
        first, second = Path(folder, "ours"), Path(folder, "theirs")
        transcript = fill(first / ".claude/projects", history).relative_to(first)
        megabytes = megabytes_in(first)
        shutil.copytree(first, second)
        ours, theirs = measure(Ours, first, transcript, cluster), measure(Theirs, second, transcript, cluster)
    print(f"{megabytes:,.0f} MB of transcripts, beside agentsview {AGENTSVIEW_VERSION}")
    with Report() as report:
        for name, what, unit, factor in (
            ("sessions", "sessions that the team's server lists", "", None),
            ("import", "import on the member's machine", "s", None),
            ("copy", "first copy to PostgreSQL", "s", 1),
            ("copy work", "processor time of that copy, in all processes", "s", None),
            ("size", "the database afterwards", "MB", None),
            ("stream", "transcript line to the team's stream", "ms", 5),
        ):
            report.figure(what, ours[name], unit)
            report.figure("  agentsview", theirs[name], unit)
            report.figure("  agentsview's over the board's", theirs[name] / ours[name], "x", at_least=factor)


def main():
    if sys.argv[1:2] == ["--confined"]:
        return compare(sys.argv[2])
    history = history_in(sys.argv[1:], "300")
    if sys.platform != "linux" or os.geteuid() != 0:
        sys.exit("This benchmark needs root on Linux, to keep the peer off the network.")
    install()
    command = [*CONFINED, sys.executable, "-m", __spec__.name, "--confined", history]
    sys.exit(subprocess.run(command, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}).returncode)


if __name__ == "__main__":
    main()
