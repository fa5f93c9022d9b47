"""Sends events in batches from a thread of its own, and spools what the board does not take, in order."""

import atexit
import contextlib
import importlib
import json
import logging
import os
import sys
import threading
import time
from collections import deque
from typing import NamedTuple

from board.client import hook
from board.client.destination import Destination

logger = logging.getLogger("board.client")

FLUSH_SECONDS = 2.0
MOST_BYTES_HELD = 8 * 2**20

_THREAD_NAME = "board.client"
_BATCH_BYTES, _BATCH_EVENTS = 2**20, 1000
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1.0
_IDLE_SECONDS = 5.0
# The board keeps 64 KiB of a text's two ends, far from this cut and from any secret that the cut halves.
_LONGEST_TEXT = 2**19
_IMPORTED_LATE = (
    *("board.client.courier", "board.client.spooling"),
    *("encodings.idna", "encodings.utf_8_sig", "fcntl", "hashlib", "subprocess"),
)
"""What sending and spooling load on first use, to keep the client light."""


class _Line(NamedTuple):
    data: bytes
    is_live: bool


class Sender:
    """Belongs to the process that made it: a forked child needs its own."""

    def __init__(self, to: Destination) -> None:
        self._to = to
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._queue: deque[_Line] = deque()
        self._flying: list[_Line] = []
        self._bytes = 0
        self._taken = self._settled = 0
        self._worker: threading.Thread | None = None
        self._may_owe = True
        self._is_hurried = self._is_closed = False
        self._has_finalizer = False
        self._waiting_since = 0.0
        self._warnings: deque[str] = deque(maxlen=4)

    def send(self, event: dict[str, object]) -> None:
        try:
            line = _Line(_encode(event), event.get("running") is True)
        except Exception as error:
            return self._warn(f"an event was left out, as it cannot be written as JSON: {error}")
        with self._changed:
            if self._bytes > MOST_BYTES_HELD and not self._spill():
                return None
            if self._settled == self._taken:
                self._waiting_since = time.monotonic()
            self._queue.append(line)
            self._bytes += len(line.data)
            self._taken += 1
            if self._worker is None:
                self._start()
            elif len(self._queue) == 1:
                self._changed.notify_all()
        # Exit handlers run on a main thread that counts as ended, and ours may have run already.
        if threading.get_ident() == (main := threading.main_thread()).ident and not main.is_alive():
            self.flush()
        return None

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Waits for what was sent so far, and at the time limit spools it. True if the board has it all."""
        if os.getpid() != self._pid:
            return True  # an exit handler that a forked child inherited: the events are the parent's to send
        with self._changed:
            wanted, self._is_hurried = self._taken, True
            self._changed.notify_all()
            try:
                if self._worker:
                    self._changed.wait_for(lambda: self._settled >= wanted, timeout)
            finally:  # also for Ctrl-C
                is_settled = self._settled >= wanted
                if not is_settled:
                    self._spill()
            return is_settled and not (self._may_owe and self._to.waiting())

    def close(self) -> None:
        """Flushes, and lets the thread go. Another event starts another."""
        self.flush()
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _flush_at_exit(self) -> None:
        """The time that the board has kept it waiting counts, so that a program's clients do not each wait in turn."""
        self.flush(max(0, self._waiting_since + FLUSH_SECONDS - time.monotonic()))

    def _start(self) -> None:
        self._is_closed = False
        worker = threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True)
        try:
            worker.start()
        except RuntimeError:  # Python is shutting down, or has no thread left
            self._spill()
            return
        self._worker = worker
        atexit.register(self._flush_at_exit)
        # A child of multiprocessing leaves without running exit handlers.
        if not self._has_finalizer and (util := sys.modules.get("multiprocessing.util")):
            self._has_finalizer = util.Finalize(self, self._flush_at_exit, exitpriority=0) is not None

    def _work(self) -> None:
        while (batch := self._next_batch()) is not None:
            is_delivered = self._deliver(batch)
            with self._changed:
                if self._flying is batch and is_delivered:
                    self._settle(batch)
                    self._flying = []
                elif self._flying is batch:
                    self._spill()
            if not is_delivered:
                self._pause_after_failure()

    def _next_batch(self) -> list[_Line] | None:
        """Empty for a try at the spool alone, and None when the thread should end."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed, _IDLE_SECONDS)
            if not self._queue and (self._is_closed or not self._may_owe):
                self._worker = None
                atexit.unregister(self._flush_at_exit)
                return None
            if len(self._queue) < _BATCH_EVENTS:
                self._pause(_GATHER_SECONDS)
            self._flying, size = [], 0
            while self._queue and size < _BATCH_BYTES and len(self._flying) < _BATCH_EVENTS:
                self._flying.append(self._queue.popleft())
                size += len(self._flying[-1].data)
            return self._flying

    def _pause(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_hurried or self._is_closed, seconds)
            self._is_hurried = self._is_hurried and len(self._queue) > _BATCH_EVENTS

    def _pause_after_failure(self) -> None:
        """Only a new flush cuts it short while events are held, or the thread would spin on what cannot be spooled."""
        with self._changed:
            self._is_hurried = False
            self._changed.wait_for(lambda: self._is_hurried or (self._is_closed and not self._queue), _RETRY_SECONDS)

    def _deliver(self, batch: list[_Line]) -> bool:
        from board.client import courier  # http.client is slow to import

        try:
            owed, self._may_owe = self._may_owe, False
            if owed:
                courier.forward(self._to)
            if batch:
                for _, reason in courier.post_events(self._to, [line.data for line in batch]):
                    self._warn(f"the board refused an event: {reason}")
                if owed:
                    with contextlib.suppress(OSError):
                        self._to.note_answer()
        except Exception as error:
            self._may_owe = True
            # A board that is not running is nothing to print about. One that turns us away is.
            if type(error) is not courier.Undelivered:
                self._warn(f"events are kept in {self._to.spool}, since the board does not take them: {error}")
            return False
        return True

    def _spill(self) -> bool:
        """Moves all that is held to the spool. Where the disk refuses too, it stays in memory."""
        self._queue.extendleft(reversed(self._flying))
        self._flying = []
        try:
            from board.client.spooling import spool_events

            while self._queue:
                part = [self._queue[index] for index in range(min(len(self._queue), _BATCH_EVENTS))]
                # A live line would be stale by the time it arrived.
                if kept := [line.data for line in part if not line.is_live]:
                    self._may_owe = True
                    if not spool_events(self._to, time.time_ns() // 1000, kept):
                        self._warn(f"events are being dropped: {self._to.spool} is full")
                self._settle([self._queue.popleft() for _ in part])
        except Exception as error:
            self._warn(f"events can be neither sent nor spooled, and are dropped once 8 MiB wait: {error}")
            return False
        if not getattr(sys, "frozen", False):  # there, sys.executable is the agent itself
            self._to.start_courier(hook.__file__)
        return True

    def _settle(self, lines: list[_Line]) -> None:
        self._bytes -= sum(len(line.data) for line in lines)
        self._settled += len(lines)
        self._waiting_since = time.monotonic()
        self._changed.notify_all()

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)
            logger.warning("board: %s", text)


def _finish_imports() -> None:
    """A child that is forked while a sender's thread imports a module would have only half of it, for good."""
    if any(thread.name == _THREAD_NAME for thread in threading.enumerate()):
        for name in _IMPORTED_LATE:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_imports)


def _encode(event: dict[str, object]) -> bytes:
    given = {name: _shortened(value) for name, value in event.items() if value is not None}
    return json.dumps(given, default=_as_text, allow_nan=False, separators=(",", ":")).encode()


def _shortened(value: object) -> object:
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[: _LONGEST_TEXT // 2]}\n[…]\n{value[-_LONGEST_TEXT // 2 :]}"
    return value


def _as_text(value: object) -> object:
    return _shortened(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
