"""Sends events in batches from a thread of its own, and spools in order those that the board does not accept."""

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

from board.client.destination import Destination

logger = logging.getLogger("board.client")

FLUSH_SECONDS = 2.0
MAX_QUEUED_BYTES = 8 * 2**20

_THREAD_NAME = "board.client"
_BATCH_BYTES, _BATCH_EVENTS = 2**20, 1000
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1.0
_IDLE_SECONDS = 5.0
# A longer text loses its middle. The board keeps only 64 KiB of the two ends, so never a secret that this cut halves.
_MAX_TEXT_LENGTH = 2**19
_IMPORTED_LATE = (
    *("board.client.courier", "board.client.spooling"),
    *("encodings.idna", "encodings.utf_8_sig", "fcntl", "hashlib", "subprocess"),
)
"""The modules that sending and spooling import on first use, which keeps `import board.client` fast."""


class _Line(NamedTuple):
    """One queued event, as JSON."""

    data: bytes
    is_live: bool


class Sender:
    """A queue of events and the thread that sends them. A forked child needs a Sender of its own."""

    def __init__(self, to: Destination) -> None:
        self._destination = to
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._queue: deque[_Line] = deque()
        self._in_flight: list[_Line] = []
        self._bytes = 0
        self._queued_count = self._finished_count = 0
        self._worker: threading.Thread | None = None
        self._may_have_backlog = True
        self._flush_requested = self._is_closed = False
        self._has_finalizer = False
        self._waiting_since = 0.0
        self._warnings: deque[str] = deque(maxlen=4)

    def send(self, event: dict[str, object]) -> None:
        try:
            line = _Line(_encode(event), event.get("running") is True)
        except Exception as error:
            return self._warn(f"an event was left out, as it cannot be written as JSON: {error}")
        with self._changed:
            if self._bytes > MAX_QUEUED_BYTES and not self._spool_unsent():
                return None
            if self._finished_count == self._queued_count:
                self._waiting_since = time.monotonic()
            self._queue.append(line)
            self._bytes += len(line.data)
            self._queued_count += 1
            if self._worker is None:
                self._start()
            elif len(self._queue) == 1:
                self._changed.notify_all()
        # This call comes from an exit handler, and the Sender's own exit handler may have run already.
        if threading.get_ident() == (main := threading.main_thread()).ident and not main.is_alive():
            self.flush()
        return None

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Waits for the queued events to be sent, and spools those left at the timeout. True if the board has all."""
        if os.getpid() != self._pid:
            return True  # an exit handler that a forked child inherited: the events are the parent's to send
        with self._changed:
            wanted, self._flush_requested = self._queued_count, True
            self._changed.notify_all()
            try:
                if self._worker:
                    self._changed.wait_for(lambda: self._finished_count >= wanted, timeout)
            finally:  # also for Ctrl-C
                is_finished = self._finished_count >= wanted
                if not is_finished:
                    self._spool_unsent()
            return is_finished and not (self._may_have_backlog and self._destination.waiting())

    def close(self) -> None:
        """Flushes, and ends the thread. A later event starts a new thread."""
        self.flush()
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _flush_at_exit(self) -> None:
        """Time already spent waiting for the board counts, so that a program's clients do not each wait in turn."""
        self.flush(max(0, self._waiting_since + FLUSH_SECONDS - time.monotonic()))

    def _start(self) -> None:
        self._is_closed = False
        worker = threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True)
        try:
            worker.start()
        except RuntimeError:  # Python is shutting down, or has no thread left
            self._spool_unsent()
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
                if self._in_flight is batch and is_delivered:
                    self._mark_finished(batch)
                    self._in_flight = []
                elif self._in_flight is batch:
                    self._spool_unsent()
            if not is_delivered:
                self._pause_after_failure()

    def _next_batch(self) -> list[_Line] | None:
        """Returns an empty batch when only the spool needs sending, and None when the thread should end."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed, _IDLE_SECONDS)
            if not self._queue and (self._is_closed or not self._may_have_backlog):
                self._worker = None
                atexit.unregister(self._flush_at_exit)
                return None
            if len(self._queue) < _BATCH_EVENTS:
                self._pause(_GATHER_SECONDS)
            self._in_flight, size = [], 0
            while self._queue and size < _BATCH_BYTES and len(self._in_flight) < _BATCH_EVENTS:
                self._in_flight.append(self._queue.popleft())
                size += len(self._in_flight[-1].data)
            return self._in_flight

    def _pause(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._flush_requested or self._is_closed, seconds)
            self._flush_requested = self._flush_requested and len(self._queue) > _BATCH_EVENTS

    def _pause_after_failure(self) -> None:
        """While events are queued, only a new flush ends the pause. Otherwise a broken spool would make this spin."""
        with self._changed:
            self._flush_requested = False
            self._changed.wait_for(
                lambda: self._flush_requested or (self._is_closed and not self._queue), _RETRY_SECONDS
            )

    def _deliver(self, batch: list[_Line]) -> bool:
        from board.client import courier  # http.client is slow to import

        try:
            had_backlog, self._may_have_backlog = self._may_have_backlog, False
            if had_backlog:
                courier.forward(self._destination)
            if batch:
                for _, reason in courier.post_events(self._destination, [line.data for line in batch]):
                    self._warn(f"the board refused an event: {reason}")
                if had_backlog:
                    with contextlib.suppress(OSError):
                        self._destination.note_answer()
        except Exception as error:
            self._may_have_backlog = True
            # A board that is down is normal and gets no warning. A board that refuses the events gets one.
            if type(error) is not courier.Undelivered:
                self._warn(f"events are kept in {self._destination.spool}, since the board does not take them: {error}")
            return False
        return True

    def _spool_unsent(self) -> bool:
        """Moves all unsent events to the spool. If that cannot be written, they stay in memory."""
        self._queue.extendleft(reversed(self._in_flight))
        self._in_flight = []
        try:
            from board.client.spooling import spool_events

            while self._queue:
                part = [self._queue[index] for index in range(min(len(self._queue), _BATCH_EVENTS))]
                # A live line would be stale by the time it arrived.
                if kept := [line.data for line in part if not line.is_live]:
                    self._may_have_backlog = True
                    if not spool_events(self._destination, time.time_ns() // 1000, kept):
                        self._warn(f"events are being dropped: {self._destination.spool} is full")
                self._mark_finished([self._queue.popleft() for _ in part])
        except Exception as error:
            self._warn(f"events can be neither sent nor spooled, and are dropped once 8 MiB wait: {error}")
            return False
        if not getattr(sys, "frozen", False):  # in a frozen program, sys.executable is the program itself
            self._destination.start_courier()
        return True

    def _mark_finished(self, lines: list[_Line]) -> None:
        self._bytes -= sum(len(line.data) for line in lines)
        self._finished_count += len(lines)
        self._waiting_since = time.monotonic()
        self._changed.notify_all()

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)
            logger.warning("board: %s", text)


def _finish_imports() -> None:
    """A child that is forked while a sender's thread is importing a module would keep that module half loaded."""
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
    if isinstance(value, str) and len(value) > _MAX_TEXT_LENGTH:
        return f"{value[: _MAX_TEXT_LENGTH // 2]}\n[…]\n{value[-_MAX_TEXT_LENGTH // 2 :]}"
    return value


def _as_text(value: object) -> object:
    return _shortened(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
