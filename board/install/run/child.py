"""Runs a command so that neither it nor its caller can tell that we stand between them.

It stays in our process group. So the terminal, Ctrl-C, Ctrl-Z, `fg` and pipelines work on it directly, and all that
is left to us is to relay what is sent to our pid alone, and to stop and die as it does.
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
    def __init__(self, command: tuple[str, ...], environment: Mapping[str, str]) -> None:
        """Raises OSError if it cannot start. Start no thread before this: each must inherit the blocked signals."""
        signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems discard a signal that has no handler
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(command[0], command, environment, setsigmask=mask, setsigdef=ignored_by_python)

    def wait(self) -> int:
        """Its exit code, or the negated number of the signal that ended it."""
        while True:
            number, has_it_already = _next_signal()
            if number != signal.SIGCHLD:
                if not has_it_already:
                    with contextlib.suppress(PermissionError):  # it may have become another user's
                        os.kill(self.pid, number)
                continue
            status = self._news()
            while status is not None and os.WIFSTOPPED(status) and _stop_too(os.WSTOPSIG(status)):
                # `fg` continues the whole group, and the command may even have stopped again since.
                if (status := self._news()) is None:
                    os.kill(self.pid, signal.SIGCONT)
            if status is not None and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
                return os.waitstatus_to_exitcode(status)

    def _news(self) -> int | None:
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        return status if pid else None


def _stop_too(number: int) -> bool:
    """The shell watches us, and takes the terminal back only once we stop. True once we are continued."""
    if number == signal.SIGSTOP and not _has_terminal():
        return False  # whoever stopped it by its pid will continue it by its pid, and would leave us stopped
    signal.raise_signal(number)
    # A TSTP from the terminal may be pending as well. Continuing discards it.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP}))
    return True


def exit_as(code: int) -> NoReturn:
    """A shell leaves a loop on Ctrl-C only if its command died of the signal, so 130 would not do."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        signal.raise_signal(-code)
    sys.exit(code if code >= 0 else 128 - code)


def _next_signal() -> tuple[int, bool]:
    """A signal, and whether it came from the terminal, which sends it to the whole group."""
    if sys.platform == "darwin":  # it cannot say who sent one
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
