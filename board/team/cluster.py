"""A scratch PostgreSQL, for trying a team's board and for tests. It listens only on a socket in a private folder."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psutil
import psycopg
from psycopg import sql

from board.team.connecting import SetupError

USER = "board"
"""It owns the databases, and is no superuser."""
SUPERUSER = "postgres"
NOT_INSTALLED = (
    "PostgreSQL is not installed: install version 15 or later, such as with `apt-get install postgresql`, "
    "or put the folder of its initdb on PATH"
)

_START_SECONDS = 60


def find_programs() -> Path | None:
    """The folder of `initdb` and `postgres`. Debian keeps them off PATH, in one folder for each version."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = [path.parent for path in Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb")]
    return max(installed, default=None)


class Cluster:
    """Runs while it is entered, and is deleted afterwards. Raises SetupError."""

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        """`settings` are PostgreSQL's own, such as `fsync`."""
        if (programs := find_programs()) is None:
            raise SetupError(NOT_INSTALLED)
        self.programs = programs
        self._settings = dict(settings or {})
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        # A socket's path holds only about 100 bytes, and root's own temporary folder may be closed to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="board-pg-", dir="/tmp"))
        try:
            if account := _account():
                os.chown(self.folder, account["user"], account["group"])
            options = ["--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--no-locale", "--no-sync"]
            if self._spawn("initdb", f"--username={SUPERUSER}", *options).wait():
                raise self._failure()
            self.start()
            self.as_superuser(f"CREATE ROLE {USER} LOGIN")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database: str, user: str = USER) -> str:
        return f"postgresql://{user}@/{database}?host={quote(str(self.folder))}&port=5432"

    def create_database(self, name: str, template: str = "template0") -> str:
        """Returns its URL."""
        create = sql.SQL("CREATE DATABASE {} OWNER {} TEMPLATE {} STRATEGY file_copy")
        self.as_superuser(create.format(*map(sql.Identifier, (name, USER, template))))
        return self.url(name)

    def as_superuser(self, statement: str | sql.Composed) -> None:
        with psycopg.connect(self.url("postgres", SUPERUSER), autocommit=True) as connection:
            connection.execute(statement)

    def start(self) -> None:
        """Returns once it takes connections, also after `kill` or `stop`."""
        settings = {"listen_addresses": "", "unix_socket_directories": str(self.folder), **self._settings}
        self._process = self._spawn("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError):
                return self.as_superuser("SELECT")
            time.sleep(0.02)
        raise self._failure()

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGINT)  # PostgreSQL's "fast" shutdown, which waits for no client
            self._process.wait()

    def processes(self) -> list[psutil.Process]:
        """The main process first."""
        assert self._process
        main = psutil.Process(self._process.pid)
        return [main, *main.children()]

    def kill(self) -> None:
        """Ends all of its processes with SIGKILL, as a crash does."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no more of them meanwhile
        processes = self.processes()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        # PostgreSQL does not start while an old process holds its shared memory.
        for process in processes[1:]:
            with contextlib.suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    def _spawn(self, program: str, *arguments: str) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self.programs / program, "-D", self.folder / "data", *arguments],
                cwd=self.folder,
                env={"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_account(),
            )

    def _failure(self) -> SetupError:
        last_lines = (self.folder / "log").read_text(errors="replace").splitlines()[-5:]
        return SetupError("\n".join(["PostgreSQL did not start:", *last_lines]))


def _account() -> dict[str, Any]:
    """PostgreSQL refuses to run as root, so root runs it as `postgres`, or else as `nobody`."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
