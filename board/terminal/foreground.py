"""Asks the system which tmux server a process runs under, and whether that process is what reads its terminal."""

import contextlib
import fcntl
import os
import re
import termios
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from board.client.processes import foreground_group_of, terminal_of

_SHELL = re.compile(r"-?(a|ba|c|da|fi|k|mk|tc|z)?sh|nu|pwsh|xonsh|elvish")
_TAKES_A_VALUE = re.compile(r"--rcfile|--init-file|[-+][a-z]*[oO]")
_EDITOR_OR_PAGER = re.compile(r"(n?vim?|view|nano|pico|emacs(client)?|hx|helix|kak|micro|joe|ed|less|more)([.-].*)?")
_WAY_TO_A_SHELL = re.compile(r"ssh|mosh(-client)?|telnet|su|sudo|doas|screen|tmux(:.*)?|zellij")


class Seat(NamedTuple):
    """The tmux server above a process, and the first process of its pane."""

    socket: str
    server_pid: int
    pane_pid: int


def seat_of(process: psutil.Process) -> Seat | None:
    """None unless the process's terminal is a pane of this user's tmux server.

    A pane's first process leads the terminal's session, and is a child of the server. A process that merely inherited
    $TMUX, such as an editor's own terminal or a driven agent, is in another session.
    """
    with contextlib.suppress(psutil.Error, OSError):
        first = psutil.Process(os.getsid(process.pid))
        server = first.parent()
        is_tmux = server is not None and server.name().partition(":")[0] == "tmux"
        if server and is_tmux and server.uids().real == process.uids().real == os.getuid():
            socket = _socket_of(server, first)
            return Seat(os.path.join(server.cwd(), socket), server.pid, first.pid) if socket else None
    return None


def _socket_of(server: psutil.Process, first: psutil.Process) -> str:
    """tmux gives the pane's first process `TMUX=socket,pid,number`. After `exec env -i`, only the system knows."""
    with contextlib.suppress(psutil.AccessDenied):
        socket, *rest = first.environ().get("TMUX", "").rsplit(",", 2)
        if rest[:1] == [str(server.pid)]:
            return socket
    return next((str(one.laddr) for one in server.net_connections("unix") if one.laddr), "")


def program_of(process: psutil.Process) -> str:
    """The file that the process runs, or "" if that is hidden. A new `Process` is asked, as psutil keeps its answer."""
    try:
        return psutil.Process(process.pid).exe()
    except psutil.Error:
        return ""


def is_launcher(program: str) -> bool:
    """Whether the program does its work through others, which it runs as its children or in its own place."""
    name = os.path.basename(program)
    return name == "env" or bool(_SHELL.fullmatch(name))


def why_not_in_front(agent: psutil.Process, program: str, tty: str, own_until: float) -> str | None:
    """None if keys that are typed on `tty` go to the agent.

    `program` is what it ran when it was found. A child that it started by `own_until` counts as a part of it.
    """
    try:
        if not agent.is_running() or agent.status() == psutil.STATUS_ZOMBIE:
            return "the agent has exited"
        group = os.getpgid(agent.pid)
        if agent.status() == psutil.STATUS_STOPPED or foreground_group_of(str(agent.pid)) != str(group):
            return "the agent is suspended, or another program is in front of it in its pane"
        now = psutil.Process(agent.pid)
        if program_of(agent) != program or _is_never_an_agent(now):
            return f"its process now runs {now.name()}, which is not the agent"
        if psutil.LINUX and terminal_of(str(agent.pid)) not in (tty, "/dev/tty"):
            return "the agent does not read from its pane"
        # An agent opens an editor in its own process group, where the terminal cannot tell the two apart.
        for child in agent.children(recursive=True):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                is_reader = terminal_of(str(child.pid)) in (tty, "/dev/tty") or _EDITOR_OR_PAGER.fullmatch(child.name())
                is_in_front = is_reader and os.getpgid(child.pid) == group
                if is_in_front and (child.create_time() > own_until or _is_never_an_agent(child)):
                    return f"{child.name()} is in front of the agent in its pane"
    except (psutil.Error, OSError):
        return "the agent has exited"
    return None


def _is_never_an_agent(process: psutil.Process) -> bool:
    name = process.name()
    return bool(_EDITOR_OR_PAGER.fullmatch(name) or _WAY_TO_A_SHELL.fullmatch(name)) or _is_shell_prompt(process)


def _is_shell_prompt(process: psutil.Process) -> bool:
    """A shell that runs a script may be an agent. One that has no script, or is told to be interactive, is none."""
    if not _SHELL.fullmatch(process.name()):
        return False
    arguments = iter(process.cmdline()[1:])
    for word in arguments:
        if not word.startswith(("-", "+")):
            return False
        if re.fullmatch(r"-[a-z]*[is][a-z]*", word):
            break
        if _TAKES_A_VALUE.fullmatch(word):
            next(arguments, None)
    return True


def reads_whole_lines(tty: str) -> bool:
    """Whether the terminal keeps what is typed until a line is complete. No full-screen program leaves it so."""
    with contextlib.suppress(OSError, termios.error), _opened(tty) as descriptor:
        return bool(termios.tcgetattr(descriptor)[3] & termios.ICANON)
    return True


def has_unread_line(tty: str) -> bool:
    with contextlib.suppress(OSError), _opened(tty) as descriptor:
        return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    return False


def discard_unread(tty: str) -> None:
    with contextlib.suppress(OSError, termios.error), _opened(tty) as descriptor:
        termios.tcflush(descriptor, termios.TCIFLUSH)


@contextlib.contextmanager
def _opened(tty: str) -> Iterator[int]:
    descriptor = os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
