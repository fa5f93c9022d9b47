"""Asks the system which tmux server a process runs under, and whether that process is what reads its terminal."""

import contextlib
import os
import re
import termios
from typing import NamedTuple

import psutil

from board.client.processes import foreground_group_of, terminal_of

_SHELL = re.compile(r"-?(a|ba|c|da|fi|k|mk|tc|z)?sh|nu|pwsh|xonsh|elvish")
_EDITOR_OR_PAGER = re.compile(r"(n?vim?|view|nano|pico|emacs(client)?|hx|helix|kak|micro|joe|ed|less|more)([.-].*)?")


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


def why_not_in_front(agent: psutil.Process, program: str, tty: str) -> str | None:
    """None if keys that are typed on `tty` go to the agent. `program` is what it ran when it was first found."""
    try:
        if not agent.is_running() or agent.status() == psutil.STATUS_ZOMBIE:
            return "the agent has exited"
        group = os.getpgid(agent.pid)
        if agent.status() == psutil.STATUS_STOPPED or foreground_group_of(str(agent.pid)) != str(group):
            return "the agent is suspended, or another program is in front of it in its pane"
        now = psutil.Process(agent.pid)
        if program_of(agent) != program or _is_shell_prompt(now) or _EDITOR_OR_PAGER.fullmatch(now.name()):
            return f"its process now runs {now.name()}, which is not the agent"
        if psutil.LINUX and terminal_of(str(agent.pid)) not in (tty, "/dev/tty"):
            return "the agent does not read from its pane"
        # An agent opens an editor in its own process group, where the terminal cannot tell the two apart.
        for child in agent.children(recursive=True):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                is_reader = terminal_of(str(child.pid)) in (tty, "/dev/tty") or _EDITOR_OR_PAGER.fullmatch(child.name())
                if is_reader and os.getpgid(child.pid) == group:
                    return f"{child.name()} is in front of the agent in its pane"
    except (psutil.Error, OSError):
        return "the agent has exited"
    return None


def _is_shell_prompt(process: psutil.Process) -> bool:
    """A shell that runs a script may be an agent. One that has no script, or is told to be interactive, is none."""
    arguments = process.cmdline()[1:]
    is_interactive = any(re.fullmatch(r"-[a-z]*[is][a-z]*", word) for word in arguments)
    return bool(_SHELL.fullmatch(process.name())) and (is_interactive or all(word[:1] == "-" for word in arguments))


def reads_whole_lines(tty: str) -> bool:
    """Whether the terminal keeps what is typed until a line is complete. No full-screen program leaves it so."""
    try:
        descriptor = os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return bool(termios.tcgetattr(descriptor)[3] & termios.ICANON)
        finally:
            os.close(descriptor)
    except (OSError, termios.error):
        return True
