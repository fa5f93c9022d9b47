"""What `board run` tells the board: a row that stands in for its command, and the labels of sessions under it."""

import contextlib
import os
import shlex
import signal
import threading
import time
from collections.abc import Sequence

from board.client.environment import whereabouts
from board.client.sender import Sender

_FIRST_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 0.1, 1.0
_REPEAT_SECONDS = 10.0


class Report:
    def __init__(self, sender: Sender, command: Sequence[str], labels: dict[str, str]) -> None:
        self._sender, self._labels = sender, labels
        self._line = shlex.join(command)
        self._id = f"run-{os.urandom(6).hex()}"
        self._since = time.time()
        self._labelled: set[str] = set()
        self._is_over = threading.Event()
        self._sending = threading.Lock()

    def watch(self, pid: int) -> None:
        threading.Thread(target=self._watch, args=(pid,), daemon=True).start()

    def finish(self, code: int, problem: str | None = None) -> None:
        with self._sending:
            self._is_over.set()
        until = time.time()
        if not self._labelled:
            place = whereabouts(os.getpid())
            outcome = problem or _outcome(code)
            span = {"since": self._since, "until": until}
            command = {"summary": self._line, "cmd": self._line, "ok": code == 0, "duration": until - self._since}
            self._offer(span, place | command | {"id": "command", "kind": "command", "title": self._line})
            if code != 0:
                self._offer(span, {"id": "error", "ts": until, "kind": "error", "summary": outcome})
            self._offer(span, {"id": "end", "ts": until, "kind": "end", "summary": outcome})
        self._sender.close()

    def _watch(self, pid: int) -> None:
        pause, offered = _FIRST_LOOK_SECONDS, 0.0
        while True:
            with self._sending:
                if not self._is_over.is_set() and not self._labelled and time.time() - offered > _REPEAT_SECONDS:
                    offered = time.time()
                    live = {"kind": "command", "summary": self._line, "running": True}
                    # A row whose live line is a quarter of an hour old counts as quiet.
                    self._offer({"since": self._since}, live | {"ts": offered - (offered - self._since) % 600})
            if self._is_over.wait(pause):
                return
            pause = min(pause * 1.05, _LONGEST_LOOK_SECONDS)
            from board.install.run.descendants import sessions_under  # slow to import, and a brief command needs none

            for session_id, its_pid in sessions_under(pid).items():
                with self._sending:
                    if session_id not in self._labelled and not self._is_over.is_set():
                        self._label(session_id, its_pid)

    def _offer(self, span: dict[str, float], event: dict[str, object]) -> None:
        facts = event.get("facts")
        marked = (facts if isinstance(facts, dict) else {}) | {"standIn": span}
        self._sender.send(
            {"session": self._id, "source": "run", "ts": self._since, **self._labels} | event | {"facts": marked}
        )

    def _label(self, session_id: str, pid: int) -> None:
        """For an agent with no hooks, whose transcript knows nothing of the run. It does know the model."""
        self._labelled.add(session_id)
        labels = {label: text for label, text in self._labels.items() if label != "model"}
        event = {"session": session_id, "id": self._id, "ts": self._since, "kind": "session"}
        self._sender.send(event | labels | {"summary": "Started by board run", "facts": whereabouts(pid)["facts"]})


def _outcome(code: int) -> str:
    with contextlib.suppress(ValueError):
        if code < 0:
            return f"Ended by {signal.Signals(-code).name}"
    return f"Exited with code {code}" if code >= 0 else f"Ended by signal {-code}"
