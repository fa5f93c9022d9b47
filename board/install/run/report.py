"""What `board run` tells the board: a placeholder row for its command, and labels for the sessions under it."""

import contextlib
import os
import shlex
import signal
import threading
import time
from collections.abc import Sequence

from board.client.environment import process_fields
from board.client.sender import Sender

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 1.0
_LIVE_LINE_REPEAT_SECONDS = 10.0


class RunReporter:
    """Reports one command to the board, from its start to its exit."""

    def __init__(
        self, sender: Sender, command: Sequence[str], labels: dict[str, str], row_id: str, started: float
    ) -> None:
        self._sender, self._labels = sender, labels
        self._line = shlex.join(command)
        self._id, self._started = row_id, started
        self._labelled_sessions: set[str] = set()
        self._finished = threading.Event()
        self._lock = threading.Lock()

    def watch(self, pid: int) -> None:
        threading.Thread(target=self._watch, args=(pid,), daemon=True).start()

    def finish(self, code: int, problem: str | None = None) -> None:
        with self._lock:
            self._finished.set()
        until = time.time()
        if code != 0 or not self._labelled_sessions:
            summary, outcome = problem or _exit_summary(code), _outcome(code)
            span = {"since": self._started, "until": until}
            command = {"summary": self._line, "cmd": self._line, "ok": code == 0, "duration": until - self._started}
            opening = {"id": "command", "kind": "command", "title": self._line}
            self._send_placeholder(span, process_fields(os.getpid()) | command | opening)
            ending = {"ts": until, "summary": summary}
            if code != 0:
                self._send_placeholder(span, ending | {"id": "error", "kind": "error", "ok": False})
            facts = {"outcome": outcome, "exitCode": code if code >= 0 else None}
            self._send_placeholder(span, ending | {"id": "end", "kind": "end", "facts": facts})
        self._sender.close()

    def _watch(self, pid: int) -> None:
        pause, last_sent = _FIRST_POLL_SECONDS, 0.0
        while True:
            with self._lock:
                is_due = time.time() - last_sent > _LIVE_LINE_REPEAT_SECONDS
                if is_due and not self._finished.is_set() and not self._labelled_sessions:
                    last_sent = time.time()
                    live = {"kind": "command", "summary": self._line, "running": True}
                    # The line's time moves on every 10 minutes, because after 15 the row would count as quiet.
                    ts = last_sent - (last_sent - self._started) % 600
                    self._send_placeholder({"since": self._started}, process_fields(pid) | live | {"ts": ts})
            if self._finished.wait(pause):
                return
            pause = min(pause * 1.05, _LONGEST_POLL_SECONDS)
            for session_id, agent_pid in _sessions_under(pid).items():
                with self._lock:
                    if session_id not in self._labelled_sessions and not self._finished.is_set():
                        self._label(session_id, agent_pid)

    def _send_placeholder(self, span: dict[str, float], event: dict[str, object]) -> None:
        """The board drops the event if the run's agent reported a session of its own during `span`."""
        facts = event.get("facts")
        facts = (facts if isinstance(facts, dict) else {}) | {"standIn": span}
        self._sender.send(
            {"session": self._id, "source": "run", "ts": self._started, **self._labels} | event | {"facts": facts}
        )

    def _label(self, session_id: str, pid: int) -> None:
        """Labels a session whose agent may have no hooks. The model is left out, because the transcript names it."""
        self._labelled_sessions.add(session_id)
        labels = {label: text for label, text in self._labels.items() if label != "model"}
        event = {"session": session_id, "id": self._id, "ts": self._started, "kind": "session"}
        self._sender.send(event | labels | {"summary": "Started by board run", "facts": process_fields(pid)["facts"]})


def _sessions_under(pid: int) -> dict[str, int]:
    """The sessions that the process or its descendants certainly run, each with the pid that runs it."""
    # These are slow to import, and a brief command is over before they are needed.
    import psutil

    from board.agents.catalog import AGENTS

    found = {}
    for agent in AGENTS:
        for agent_process in agent.running_processes():
            with contextlib.suppress(psutil.Error):
                process = agent_process.find()
                if process and pid in (member.pid for member in (process, *process.parents())):
                    found[agent_process.session_id] = agent_process.pid
        if agent.sessions_of_command:
            with contextlib.suppress(psutil.Error):
                found |= agent.sessions_of_command(psutil.Process(pid))
    return found


def _outcome(code: int) -> str:
    if code >= 0:
        return "failed" if code else "done"
    return "interrupted" if code == -signal.SIGINT else "died"


def _exit_summary(code: int) -> str:
    with contextlib.suppress(ValueError):
        if code < 0:
            return f"Ended by {signal.Signals(-code).name}"
    return f"Exited with code {code}" if code >= 0 else f"Ended by signal {-code}"
