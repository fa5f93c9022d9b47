"""Runs a command so that neither the command nor the shell can tell that `board run` stands between them.

The command stays in this process group, so the terminal, Ctrl-C, Ctrl-Z, `fg` and pipelines reach it directly. This
process only has to relay the signals that are sent to its own pid, and to stop and die when the command does.
"""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Mapping
from typing import NoReturn

_RELAYED = frozenset(signal.Signals[f"SIG{name}"] for name in "HUP INT QUIT TERM USR1 USR2 ALRM WINCH TSTP".split())
_FROM_TERMINAL = frozenset({signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, signal.SIGTSTP})
_AWAITED = _RELAYED | {signal.SIGCHLD}


class Child:
    """The running command."""

    def __init__(self, command: tuple[str, ...], environment: Mapping[str, str]) -> None:
        """Raises OSError if the command cannot start. Threads must start later, to inherit the blocked signals."""
        signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems discard a signal that has no handler
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(command[0], command, environment, setsigmask=mask, setsigdef=ignored_by_python)

    def wait(self) -> int:
        """Returns the exit code, or the negated number of the signal that ended the command."""
        while True:
            number, is_from_terminal = _next_signal()
            if number != signal.SIGCHLD:
                if not is_from_terminal:
                    with contextlib.suppress(PermissionError):  # the command may have changed its user
                        os.kill(self.pid, number)
                continue
            status = self._poll_status()
            while status is not None and os.WIFSTOPPED(status) and _stop_too(os.WSTOPSIG(status)):
                # `fg` continues the whole group, and the command may even have stopped again since.
                if (status := self._poll_status()) is None:
                    os.kill(self.pid, signal.SIGCONT)
            if status is not None and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
                return os.waitstatus_to_exitcode(status)

    def _poll_status(self) -> int | None:
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        return status if pid else None


def _stop_too(number: int) -> bool:
    """Stops this process, so that the shell takes the terminal back. Returns True once it is continued."""
    if number == signal.SIGSTOP and not _has_terminal():
        return False  # whoever stopped the command by its pid would not continue this process
    signal.raise_signal(number)
    # A TSTP from the terminal may be pending as well. Continuing discards it.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP}))
    return True


def exit_as(code: int) -> NoReturn:
    """Exits as the command did. A shell leaves a loop on Ctrl-C only if its child died of the signal itself."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        signal.raise_signal(-code)
    sys.exit(code if code >= 0 else 128 - code)


def _next_signal() -> tuple[int, bool]:
    """Waits for a signal. Also says whether the terminal sent it, in which case the command got it too."""
    if sys.platform == "darwin":  # macOS does not say who sent a signal
        number = signal.sigwait(_AWAITED)
        return number, number in _FROM_TERMINAL and _has_terminal(in_foreground=True)
    sent = signal.sigwaitinfo(_AWAITED)
    return sent.si_signo, sent.si_signo in _FROM_TERMINAL and sent.si_code > 0


def _has_terminal(*, in_foreground: bool = False) -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return not in_foreground or os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
