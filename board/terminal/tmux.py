"""Runs commands on one tmux server. No text of a sender's or of the owner's is ever part of a command line."""

import asyncio
import os
import secrets
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from board.terminal.errors import TerminalRefusal

TIMEOUT_SECONDS = 3

_LINES_ABOVE = 100
_JUST_TYPED_SECONDS = 3
_PANE_FORMATS = (
    *("pid", "pane_pid", "pane_id", "pane_tty", "pane_width", "session_id", "session_name", "session_attached"),
    *("window_id", "window_index", "window_name", "pane_dead", "pane_in_mode", "pane_synchronized", "pane_input_off"),
)
_OBSTACLES = {
    "pane_dead": "its pane is dead",
    "pane_in_mode": "its pane is in copy mode or shows a tmux menu: leave that in tmux first",
    "pane_synchronized": "its window has synchronize-panes on, so the keys would reach other panes too",
    "pane_input_off": "input to its pane is turned off in tmux",
}


class Pane(NamedTuple):
    """One pane, as its server lists it."""

    id: str
    pid: int
    """The pane's first process, which leads the terminal's session."""
    tty: str
    width: int
    session_id: str
    session_name: str
    window_id: str
    window_index: int
    window_name: str
    obstacle: str | None
    """Why keys cannot go there now."""


class Capture(NamedTuple):
    """A pane's text. The lines that tmux wrapped are joined."""

    coloured: str
    """The screen, with its colour codes."""
    above: str
    """The last lines that have scrolled off, where a secret on the screen may begin."""
    is_at_prompt: bool
    """Whether the cursor shows, with no line below it. A menu hides the cursor, or keeps it among its options."""


class Server:
    """A tmux server. It has threads of its own, so one that hangs delays only the commands that are meant for it."""

    def __init__(self, socket: str, pid: int) -> None:
        self.socket = socket
        self.pid = pid
        self._threads = ThreadPoolExecutor(2, "tmux")

    async def panes(self) -> dict[int, Pane]:
        """By the pid of each pane's first process. A window that is in several sessions counts for an attached one."""
        listed = await self._list(["list-panes", "-a"], _PANE_FORMATS)
        return {
            int(one["pane_pid"]): Pane(
                *(one["pane_id"], int(one["pane_pid"]), one["pane_tty"], int(one["pane_width"])),
                *(one["session_id"], one["session_name"], one["window_id"], int(one["window_index"])),
                one["window_name"],
                next((text for flag, text in _OBSTACLES.items() if one[flag] not in ("", "0")), None),
            )
            for one in sorted(listed, key=lambda one: one["session_attached"] != "0")
            if one["pid"] == str(self.pid)  # a later server may have taken over the socket
        }

    async def capture(self, pane: Pane) -> Capture:
        divider, capture = secrets.token_hex(8), ["capture-pane", "-p", "-J", "-t", pane.id]
        between = [";", "display-message", "-p", divider, ";"]
        output = await self._run(
            *(*capture, "-e", *between, *capture, *between, *capture, "-S", f"-{_LINES_ABOVE}", *between),
            *("capture-pane", "-p", "-t", pane.id, *between),
            *("display-message", "-p", "-t", pane.id, "#{cursor_flag} #{alternate_on} #{cursor_y}"),
        )
        coloured, visible, whole, rows, cursor = output.split(f"{divider}\n")
        shows_cursor, is_full_screen, cursor_row = map(int, cursor.split())
        is_at_prompt = bool(shows_cursor) and not is_full_screen and rows.rstrip().count("\n") <= cursor_row
        return Capture(coloured, whole.removesuffix(visible) if whole.endswith(visible) else "", is_at_prompt)

    async def select(self, pane: Pane) -> bool:
        """Makes the pane current, and switches a client to its session. Returns False if no client is attached."""
        clients = await self._list(["list-clients"], ("client_name", "session_id", "client_activity"))
        commands = ["select-window", "-t", f"{pane.session_id}:{pane.window_id}", ";", "select-pane", "-t", pane.id]

        def preference(client: dict[str, str]) -> tuple[bool, bool, int]:
            """First the client in which the jump was asked for, then one that shows the session anyway."""
            used = int(client["client_activity"])
            return time.time() - used < _JUST_TYPED_SECONDS, client["session_id"] == pane.session_id, used

        if clients:
            client = max(clients, key=preference)["client_name"]
            commands += [";", "switch-client", "-E", "-c", client, "-t", pane.session_id]
        await self._run(*commands)
        return bool(clients)

    async def press(self, pane: Pane, key: str) -> None:
        """`key` must come from a fixed list, since tmux parses it."""
        await self._run_unless_obstructed(pane, f"send-keys -t {pane.id} {'BSpace' if key == 'Backspace' else key}")

    async def type(self, pane: Pane, text: str, *, as_paste: bool) -> None:
        """The text goes through a buffer, so that tmux never parses it and no other user sees it among arguments."""
        buffer = f"board-{secrets.token_hex(8)}"
        paste = f"paste-buffer -d -r {'-p' * as_paste} -b {buffer} -t {pane.id}"
        await self._run("load-buffer", "-b", buffer, "-", text=text)
        await self._run_unless_obstructed(pane, paste, f"delete-buffer -b {buffer}")

    async def _run_unless_obstructed(self, pane: Pane, command: str, otherwise: str = "") -> None:
        """tmux checks and types in one step. The deadline is for a server that hangs, and runs the command later."""
        deadline = int(time.time()) + TIMEOUT_SECONDS
        is_late = f"#{{>=:#{{T:#{{l:%s}}}},{deadline}}}"
        flags = "".join(f"#{{?{flag},1,}}" for flag in _OBSTACLES)
        condition = f"{flags}#{{?{is_late},1,}}#{{?#{{==:#{{pid}} #{{pane_pid}},{self.pid} {pane.pid}}},,1}}"
        refuse = " ; ".join(filter(None, (otherwise, "display-message -p refused")))
        if await self._run("if-shell", "-F", "-t", pane.id, condition, refuse, command):
            raise TerminalRefusal("its pane changed just as the keys were sent")

    async def _list(self, command: list[str], formats: tuple[str, ...]) -> list[dict[str, str]]:
        """A name can hold any character, so the separator is one that nobody can foresee."""
        separator = secrets.token_hex(8)
        output = await self._run(*command, "-F", "".join(f"#{{{name}}}{separator}" for name in formats))
        records = (record.split(separator) for record in output.split(f"{separator}\n"))
        return [dict(zip(formats, values, strict=True)) for values in records if len(values) == len(formats)]

    async def _run(self, *arguments: str, text: str = "") -> str:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._call, arguments, text)
        except (TimeoutError, subprocess.TimeoutExpired):
            raise TerminalRefusal(f"the tmux server at {self.socket} does not answer") from None
        except OSError as error:
            raise TerminalRefusal(f"tmux cannot be reached: {error.filename}: {error.strerror}") from None

    def _call(self, arguments: tuple[str, ...], text: str) -> str:
        found = os.lstat(self.socket)
        if not stat.S_ISSOCK(found.st_mode) or found.st_uid != os.getuid():
            raise TerminalRefusal(f"{self.socket} is not a socket of the user who runs the board")
        # A tmux client hands its whole environment to the server.
        environment = {"PATH": os.environ.get("PATH", os.defpath)}
        command = ["tmux", "-u", "-S", self.socket, *arguments]
        done = subprocess.run(
            command, input=text.encode(), capture_output=True, env=environment, timeout=TIMEOUT_SECONDS, check=False
        )
        if done.returncode:
            raise TerminalRefusal(f"tmux says: {done.stderr.decode(errors='replace').strip()[:200]}")
        return done.stdout.decode(errors="replace")
