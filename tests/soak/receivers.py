"""The two kinds of receiver, each with what can be killed, backed up, restored and searched for a word."""

import contextlib
import shutil
import signal
import subprocess

import psutil

from board.team.cluster import Cluster
from tests.soak.network import RECEIVER_ADDRESS, Balancer
from tests.support import BOARD, Daemon, bearer, eventually, files_holding
from tests.team.servers import Server


class _Killable:
    def kill(self):
        self.stop(signal.SIGKILL)

    def processes(self):
        return [main := psutil.Process(self.process.pid), *main.children(recursive=True)]


class _Server(_Killable, Server):
    def start(self):
        starts = self.output().count("Ctrl-C stops")
        command = [*BOARD, "team", "serve", "--host", "0.0.0.0", "--port", str(self.port)]
        with self._output.open("ab") as output:
            self.process = subprocess.Popen(command, env=self.env, cwd=self.empty_home, stdout=output, stderr=output)
        eventually(lambda: self.output().count("Ctrl-C stops") > starts or self.process.poll() is not None, seconds=90)
        assert self.process.poll() is None, self.output()


class _Board(_Killable, Daemon):
    def start(self):
        super().start("--host", "0.0.0.0", caught_up=False)


def _output_of(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


class Team:
    """Two servers on one PostgreSQL. Each has an address of its own, and a third leads to both."""

    def __init__(self, folder, stack):
        self._cluster = stack.enter_context(Cluster({"fsync": "off"}))
        self._url, self._backup = self._cluster.create_database("team"), folder / "backup.dump"
        self.boards = [stack.enter_context(contextlib.closing(_Server(folder / name, self._url))) for name in "12"]
        reader = self.token("reader", "read")
        for server in self.boards:
            server.http.headers.update(bearer(reader))
            server.start()
        ports = [server.port for server in self.boards]
        self.urls = [f"http://{RECEIVER_ADDRESS}:{port}" for port in (*ports, Balancer(ports).port)]
        self.parts = {"server 1": self.boards[0], "server 2": self.boards[1], "PostgreSQL": self._cluster}

    def token(self, name, scope="post"):
        return _output_of(self.boards[0].cli("team", "token", name, "--scope", scope)).strip()

    def back_up(self):
        self._run("pg_dump", "--format=custom", f"--file={self._backup}", self._url)

    def restore(self):
        """The servers keep running."""
        restored = self._cluster.create_database("restored")
        self._run("pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", self._backup)
        self._cluster.as_superuser("DROP DATABASE team WITH (FORCE)")
        self._cluster.as_superuser("ALTER DATABASE restored RENAME TO team")

    def holding(self, words):
        dump = self._run("pg_dump", self._url).lower()
        return {word for word in words if word in dump or word.encode().hex() in dump}

    def _run(self, program, *arguments):
        return _output_of(
            subprocess.run([self._cluster.programs / program, *arguments], capture_output=True, text=True)
        )


class Laptop:
    """An ordinary board."""

    def __init__(self, folder, stack):
        self._board, self._backup = stack.enter_context(contextlib.closing(_Board(folder / "laptop"))), folder / "copy"
        self._board.http.headers.update(bearer(self.token("reader", "read")))
        self._board.start()
        self.boards, self.parts = [self._board], {"the receiver": self._board}
        self.urls = [
            f"http://{RECEIVER_ADDRESS}:{port}" for port in (self._board.port, Balancer([self._board.port]).port)
        ]

    def token(self, name, scope="post"):
        return _output_of(self._board.cli("token", "create", name, "--scope", scope)).strip()

    def back_up(self):
        self._board.kill()
        shutil.copytree(self._board.home, self._backup)
        self._board.start()

    def restore(self):
        self._board.kill()
        shutil.rmtree(self._board.home)
        shutil.copytree(self._backup, self._board.home)
        self._board.start()

    def holding(self, words):
        return {word for word in words if files_holding(self._board.home, word)}
