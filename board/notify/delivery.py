"""Sends one target what it is owed. Each target has a job of its own, so one that fails or hangs delays no other."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from board.engine.registry import Registry
from board.model.finding import Finding
from board.model.text import counted
from board.notify.happenings import FINISHES
from board.notify.messages import Facts, Message, compose, joined
from board.notify.outbox import KEPT_SECONDS, Outbox, Record
from board.notify.targets import NotSent, Target, sending_to

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 1.0
"""A finish waits this long, in case the next lines correct its outcome. A joined message waits this long for more."""
FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0
_BETWEEN_JOINED_SECONDS = 5.0
_MOST_LISTED = 12
_LONGEST_SLEEP_SECONDS = 30.0
"""A timer stands still while the machine sleeps, and the clock does not."""


class Deliverer:
    def __init__(
        self,
        target: Target,
        outbox: Outbox,
        registry: Registry,
        facts_of: Callable[[Record], Awaitable[Facts | None]],
        board_link: str,
    ) -> None:
        """`facts_of` looks at a happening's session again, and gives None if there is nothing left to tell."""
        self.target = target
        self.wake = asyncio.Event()
        """Set when the outbox has changed."""
        self._outbox = outbox
        self._registry = registry
        self._facts_of = facts_of
        self._board_link = board_link
        self._failure: str | None = None
        self._failed_at = 0.0
        self._failures_in_a_row = 0
        self._attempts: Counter[Record] = Counter()

    async def check(self) -> None:
        """Finds out, without sending anything, whether the target's URL or program can be used."""
        try:
            async with sending_to(self.target):
                pass
        except NotSent as failure:
            self._note_failure(failure)

    async def run(self) -> None:
        while True:
            self.wake.clear()
            seconds = min(map(self._due_at, self._outbox), default=math.inf) - self._registry.clock()
            if seconds > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if seconds == math.inf else min(seconds, _LONGEST_SLEEP_SECONDS)):
                        await self.wake.wait()
            elif not await self.send_due():
                doublings = min(self._failures_in_a_row - 1, 20)
                await asyncio.sleep(min(FIRST_RETRY_SECONDS * 2**doublings, _LONGEST_RETRY_SECONDS))
            elif self.target.joins_bursts:
                await asyncio.sleep(_BETWEEN_JOINED_SECONDS)

    async def send_due(self) -> bool:
        """False if the target failed."""
        if not self._due():
            return True
        try:
            async with sending_to(self.target) as send:
                await (self._send_joined(send) if self.target.joins_bursts else self._send_each(send))
        except NotSent as failure:
            self._note_failure(failure)
            return False
        return True

    def finding(self) -> Finding:
        name = self.target.name
        if self._failure is None:
            return Finding("ok", f"{name} is told of: {', '.join(self.target.settings.on) or 'nothing'}.")
        unsent = len(self._due())
        when = time.strftime("%H:%M", time.localtime(self._failed_at))
        text = f"Notifications are failing. {name}, last tried at {when}: {self._failure}."
        retried = f"{counted(unsent, 'notification')} will be tried again. " if unsent else ""
        return Finding("problem", text, f"{retried}Check [[notify]] in config.toml with `board notify test`.")

    async def _send_each(self, send: Callable[[Message], Awaitable[None]]) -> None:
        # A message that the target refuses goes to the back, so that it cannot hold up the others.
        due = self._due()
        self._attempts = Counter({record: self._attempts[record] for record in due})
        for record in sorted(due, key=self._attempts.__getitem__):
            if message := await self._message(record):
                self._attempts[record] += 1
                await send(message)
                self._note_sent([record])

    async def _send_joined(self, send: Callable[[Message], Awaitable[None]]) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        due = sorted(self._due(), key=lambda record: record.happening.type != "waiting")
        listed = {record: message for record in due[:_MOST_LISTED] if (message := await self._message(record))}
        if listed:
            told = [*listed, *due[_MOST_LISTED:]]
            await send(joined(list(listed.values()), len(told), self._board_link))
            self._note_sent(told)

    async def _message(self, record: Record) -> Message | None:
        facts = await self._facts_of(record)
        if facts is None or self._due_at(record) == math.inf:
            return None
        # A reminder has an id of its own, or a receiver that drops repeats would drop it.
        count = record.deliveries[self.target.key].count
        message_id = f"{record.id}_{count}" if count else record.id
        return compose(message_id, facts, self.target.settings, self._registry.masker, is_reminder=count > 0)

    def _due(self) -> list[Record]:
        now = self._registry.clock()
        return sorted((record for record in self._outbox if self._due_at(record) <= now), key=self._due_at)

    def _due_at(self, record: Record) -> float:
        """Infinite if the target is owed nothing. A finish is still told when its session has moved on."""
        settings, happening = self.target.settings, record.happening
        delivery = record.deliveries.get(self.target.key)
        if delivery is None or (record.ended is not None and happening.type not in FINISHES):
            return math.inf
        if delivery.count:
            minutes = settings.remind_minutes if happening.type == "waiting" else None
            return delivery.at + 60 * minutes if minutes else math.inf
        if happening.type == "waiting":
            return min(happening.at, record.noticed) + settings.after_seconds
        return record.noticed + SETTLE_SECONDS if self._registry.clock() - record.noticed < KEPT_SECONDS else math.inf

    def _note_sent(self, records: list[Record]) -> None:
        for record in records:
            self._outbox.note_delivery(record, self.target.key, self._registry.clock())
        with contextlib.suppress(OSError):  # the notifier saves again, and reports the fault
            self._outbox.save()
        if self._failure:
            logger.info("%s takes notifications again.", self.target.name)
        self._failure, self._failures_in_a_row = None, 0

    def _note_failure(self, failure: NotSent) -> None:
        if str(failure) != self._failure:
            logger.warning("%s takes no notifications: %s.", self.target.name, failure)
        self._failure, self._failed_at = str(failure), self._registry.clock()
        self._failures_in_a_row += 1
