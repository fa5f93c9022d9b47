"""The self-contained copy of the hook in the board's home, which outlives a moved or upgraded package."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from board.client import hook
from board.install.connect.clis import CLIS
from board.install.connect.files import write_whole
from board.system.home import DEFAULT_PORT, Home

# Ends each of our commands, and so tells them from the user's, whichever home or release wrote them.
SIGNATURE = "# agent-activity-board"
ASKING_END = f" ask || cat >/dev/null; exit 0 {SIGNATURE}"


def address_in_force() -> str:
    return os.environ.get("BOARD_URL") or f"http://127.0.0.1:{os.environ.get('BOARD_PORT') or DEFAULT_PORT}"


@dataclass(frozen=True)
class HookCopy:
    home: Home

    @property
    def script(self) -> Path:
        return self.home.root / "hooks" / "hook.py"

    @property
    def interpreter(self) -> Path:
        """A link, so that the command never changes: a CLI runs equal commands of two scopes only once."""
        return self.script.with_name("python")

    def command(self, cli: str) -> str:
        """A shell line that is silent, takes all of stdin and exits 0, even when the script or Python has gone."""
        # A CLI that exits sends TERM to its async hooks, and gives them over a second before KILL: enough to spool.
        line = f"exec >/dev/null 2>&1; trap '' HUP TERM; {self._run(cli)} || cat; exit 0"
        return (
            f"exec /bin/sh -c {shlex.quote(line)} {SIGNATURE}" if CLIS[cli].uses_login_shell else f"{line} {SIGNATURE}"
        )

    def asking_command(self, cli: str) -> str:
        """The same for a permission request, but that it prints the owner's answer, and ends when it is told to."""
        return f"exec 2>/dev/null; {self._run(cli)}{ASKING_END}"

    def _run(self, cli: str) -> str:
        return "BOARD_HOOK_PARENT=$PPID " + shlex.join([str(self.interpreter), "-S", "-E", str(self.script), cli])

    def install(self, url: str) -> None:
        self.home.create()
        self.script.parent.mkdir(mode=0o700, exist_ok=True)
        write_whole(self.script, self._source(url).encode())
        link = self.interpreter.with_name(f".python-{os.getpid()}")
        # The Python behind a virtual environment outlasts it, and the hook needs no package.
        link.symlink_to(getattr(sys, "_base_executable", sys.executable))
        link.replace(self.interpreter)

    def is_current(self) -> bool:
        """Whether the script is what this release would install, whatever address it was given."""
        address = re.compile(r"^CONNECTED_URL = .*", re.MULTILINE)
        installed = self.script.read_text(encoding="utf-8", errors="replace")
        return address.sub("", installed) == address.sub("", self._source(""))

    def _source(self, url: str) -> str:
        original = Path(hook.__file__)
        values = {
            "CONNECTED_URL": url,
            "CONNECTED_HOME": str(self.home.root),
            "CARRIED_SOURCES": {
                name: (original.parent / path).read_text(encoding="utf-8") for name, path in hook.SLOW_MODULES.items()
            },
        }
        assignment = re.compile(rf"^({'|'.join(values)})\b.*", re.MULTILINE)
        return assignment.sub(lambda line: f"{line[1]} = {values[line[1]]!a}", original.read_text(encoding="utf-8"))
