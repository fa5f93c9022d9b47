"""Keeps one receiver up to date: asks what it holds, then sends batches until a request fails, and starts again.

One lane sends small batches of live sessions. The others send the backlog, so a new line never waits for that.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

from board.forward.link import Link, LinkFailure, TimedOut
from board.forward.packing import Draft, Packer
from board.forward.queues import Queues
from board.forward.settings import Sharing
from board.forward.tasks import until_first_ends
from board.forward.updates import NotYet, Source, Updates
from board.forward.watching import Watcher
from board.model.forwarding import HEARTBEAT_SECONDS, MAX_LINE_BYTES, Held, Receipt, Reply
from board.system.workers import WorkerDied, Workers

logger = logging.getLogger(__name__)

_BACKLOG_LANES = 2
_BATCH_BYTES, _BATCH_UPDATES = 1 << 20, 100
_LIVE_BYTES, _LIVE_UPDATES = 64 << 10, 20
_SMALLEST_BATCH_BYTES = 4 << 10
_PACKED_INLINE_BYTES = 16 << 10
_REST_PER_WORK = 3
"""After a live batch the lane rests this many times as long as it worked, so a burst of posts keeps the event loop."""
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_AFTER_REFUSAL = 0.1, 2.0, 5.0
_SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 10.0, 160.0
_BAD_BATCH = (400, 422, 500)


class _OutOfStep(Exception):
    """The receiver's counter shows that it does not hold what this sender left there."""


class Sender:
    """Sends one home's sessions to one receiver, under one choice of what is shared."""

    def __init__(
        self, source: Source, sharing: Sharing, packer: Packer, link: Link, is_wanted: Callable[[], bool]
    ) -> None:
        """`is_wanted` is asked before each batch, so that none leaves once the settings have changed."""
        self._source = source
        self._packer = packer
        self._link = link
        self._is_wanted = is_wanted
        # The engine's workers yield to every other program, so on a busy build box a copy would hardly advance.
        self._workers = Workers(is_low_priority=False)
        self._updates = Updates(source, sharing)
        self._held: dict[str, Held] = {}
        self.queues = Queues()
        self._watcher = Watcher(source, self._updates, self.queues, self._held)
        self.owner: str | None = None
        """The token's name at the receiver, once that has answered."""
        self.failure: LinkFailure | None = None
        self.failing_since = 0.0
        self._suspects: set[str] = set()
        """The sessions of a batch that failed as a whole. Each goes alone next, so that one costs no other."""
        self._batch_bytes = _BATCH_BYTES
        self._timeout = _SHORTEST_TIMEOUT
        self._pause = _FIRST_PAUSE
        self._posted_at = 0.0
        self._counter_answered = self._counter_sent = 0

    @property
    def is_checking(self) -> bool:
        """Whether some sessions have yet to be compared with the receiver's."""
        return not self._watcher.has_checked_all or self.queues.is_checking

    async def run(self) -> None:
        with contextlib.closing(self._workers):
            await until_first_ends(self._watcher.follow_feed(), self._watcher.keep_time(), self._keep_sending())

    async def _keep_sending(self) -> None:
        while True:
            asked_pause = 0.0
            try:
                await self._ask_holdings()
                await until_first_ends(self._send_live(), *(self._send_backlog() for _ in range(_BACKLOG_LANES)))
            except LinkFailure as failure:
                self._note_failure(failure)
                asked_pause = _PAUSE_AFTER_REFUSAL if failure.mend else failure.retry_after
            except _OutOfStep:
                pass
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            # The pause varies, so that a team's senders do not all come back at the same moment.
            await asyncio.sleep(asked_pause + self._pause * random.uniform(0.5, 1))

    def _note_failure(self, failure: LinkFailure) -> None:
        if self.failure is None:
            self.failing_since = time.monotonic()
        if failure.mend and str(failure) != str(self.failure):
            logger.warning("Nothing is forwarded to the other board: %s. %s", failure, failure.mend)
        self.failure = failure

    async def _ask_holdings(self) -> None:
        first = page = await self._link.holdings()
        held = {one.session: one for one in page.sessions}
        while page.next and page.sessions:
            page = await self._link.holdings(page.next)
            held |= {one.session: one for one in page.sessions}
        differing = [one for one in held.keys() | self._held.keys() if held.get(one) != self._held.get(one)]
        is_first = self.owner is None or (first.keeps_since or 0) < (self._updates.keeps_since or 0)
        self._held.clear()
        self._held |= held
        self.owner, self._updates.keeps_since = self._link.quoted(first.owner), first.keeps_since
        self._updates.has_holdings = True
        self._counter_answered = self._counter_sent = first.counter
        self._posted_at = 0
        await (self._watcher.queue_all() if is_first else self._watcher.queue(differing, is_change=True))

    async def _send_live(self) -> None:
        while True:
            started = time.thread_time()
            if await self._send_batch(self.queues.take_live, min(_LIVE_BYTES, self._batch_bytes), _LIVE_UPDATES):
                await asyncio.sleep(min(0.02, _REST_PER_WORK * (time.thread_time() - started)))
            elif (seconds := self._posted_at + HEARTBEAT_SECONDS - time.monotonic()) > 0:
                await self.queues.wait(seconds)
            else:
                await self._post([])

    async def _send_backlog(self) -> None:
        def take() -> str | None:
            return self.queues.take_from_backlog(with_unchecked=self._source.is_loaded)

        while True:
            if not await self._send_batch(take, self._batch_bytes, _BATCH_UPDATES):
                await self.queues.wait()

    async def _send_batch(self, take: Callable[[], str | None], most_bytes: int, most_updates: int) -> bool:
        """False if there was no session to take. It has then not awaited anything, so no wake-up is missed."""
        drafts: list[Draft] = []
        unsettled: list[str] = []
        has_taken = False
        try:
            while len(drafts) < most_updates and (room := most_bytes - sum(draft.size for draft in drafts)) > 0:
                if (session_id := take()) is None:
                    break
                has_taken = True
                unsettled.append(session_id)
                if drafts and session_id in self._suspects:
                    break
                if draft := await self._draft(session_id, room):
                    if drafts and draft.size > most_bytes:
                        break  # it goes alone, so that a 413 shows which line is too long
                    drafts.append(draft)
                    if draft.has_more or session_id in self._suspects:
                        break
                else:
                    unsettled.remove(session_id)
                    self.queues.release(session_id)
                await asyncio.sleep(0)
            receipts = await self._post(drafts) if drafts else {}
            for draft in drafts:
                if receipt := receipts.get(draft.update.session):
                    self._settle(draft, receipt)
                    unsettled.remove(receipt.session)
                    self.queues.release(receipt.session)
        finally:
            for session_id in unsettled:
                self.queues.add_to_backlog(session_id, is_first=True)
                self.queues.release(session_id)
        return has_taken

    async def _draft(self, session_id: str, room: int) -> Draft | None:
        try:
            draft = await self._updates.draft(session_id, self._held.get(session_id), room)
        except NotYet:
            self.queues.postpone(session_id)
        except (OSError, ValueError) as error:
            self.queues.refuse(session_id, f"it cannot be read or noted here: {getattr(error, 'strerror', error)}")
        else:
            if draft is None:
                self.queues.refused.pop(session_id, None)
            return draft
        return None

    async def _post(self, drafts: list[Draft]) -> dict[str, Receipt]:
        """A session with no receipt must go again."""
        body, session_ids = await self._pack(drafts)
        unread = {one.update.session for one in drafts}.difference(session_ids)
        receipts = {one: Receipt(one, refused="its log changed while it was read") for one in unread}
        if not self._is_wanted():
            await asyncio.Future()  # this sender is about to be cancelled
        step = int(bool(session_ids))
        least = self._counter_answered + step
        self._counter_sent += step
        self._posted_at = time.monotonic()
        try:
            reply = await self._link.post(body, self._timeout)
        except LinkFailure as failure:
            self._counter_sent -= step
            return await self._after_failure(failure, drafts)
        self._counter_answered += step
        if not least <= reply.counter <= self._counter_sent:
            raise _OutOfStep
        self._after_success(drafts)
        return receipts | _receipts_in(reply, session_ids)

    async def _pack(self, drafts: list[Draft]) -> tuple[bytes, list[str]]:
        if sum(draft.size for draft in drafts) <= _PACKED_INLINE_BYTES:
            return self._packer.pack(drafts)
        if self._packer.bytes_to_decode(drafts) <= _LIVE_BYTES:
            return await asyncio.to_thread(self._packer.pack, drafts)
        try:
            return await self._workers.run(self._packer.pack, drafts)
        except WorkerDied:
            return await asyncio.to_thread(self._packer.pack, drafts)

    def _after_success(self, drafts: list[Draft]) -> None:
        if drafts or not self.queues.behind:
            self.failure, self._pause = None, _FIRST_PAUSE
        if sum(draft.size for draft in drafts) > self._batch_bytes // 2:
            self._batch_bytes = min(_BATCH_BYTES, self._batch_bytes + self._batch_bytes // 16)
            self._timeout = max(_SHORTEST_TIMEOUT, 0.9 * self._timeout)

    async def _after_failure(self, failure: LinkFailure, drafts: list[Draft]) -> dict[str, Receipt]:
        """Raises the failure unless the batch was surely not stored, and others can go on."""
        size, session_ids = sum(draft.size for draft in drafts), [draft.update.session for draft in drafts]
        if failure.status == 429:
            self._note_failure(failure)
            await asyncio.sleep(failure.retry_after or _LONGEST_PAUSE)
            return {}
        if drafts and failure.status == 413:
            is_smaller = self._shorten_line(drafts) or self._halve_batches(size)
            return {} if is_smaller else {one: Receipt(one, refused=str(failure)) for one in session_ids}
        if isinstance(failure, TimedOut) and size > _LIVE_BYTES // 2:
            self._halve_batches(size)
            self._timeout = min(2 * self._timeout, _LONGEST_TIMEOUT)
        elif failure.status in _BAD_BATCH:
            self._suspects.update(session_ids)
            if len(session_ids) == 1:
                self.queues.refuse(session_ids[0], str(failure))
        raise failure

    def _halve_batches(self, failed_size: int) -> bool:
        """False if they are as small as they get."""
        before = self._batch_bytes
        self._batch_bytes = max(_SMALLEST_BATCH_BYTES, min(before, failed_size) // 2)
        return self._batch_bytes < before

    def _shorten_line(self, drafts: list[Draft]) -> bool:
        """For a batch that is too large. False unless a single line makes it so."""
        update, lines, size, _ = drafts[0]
        if (
            len(drafts) > 1
            or lines is None
            or len(lines.seqs) > 1
            or lines.size < max(size // 2, _SMALLEST_BATCH_BYTES)
        ):
            return False
        longest = self._packer.longest_lines
        longest[update.session] = min(lines.size - 2, longest.get(update.session, 2 * MAX_LINE_BYTES) // 2)
        return longest[update.session] >= _SMALLEST_BATCH_BYTES // 2

    def _settle(self, draft: Draft, receipt: Receipt) -> None:
        session_id, held = receipt.session, receipt.held
        if receipt.refused is not None:
            return self.queues.refuse(session_id, self._link.quoted(receipt.refused))
        self._updates.note_stored(draft.update, held)
        before = self._held.pop(session_id, None)
        self._held.update({session_id: held} if held else {})
        if held == before and not draft.update.requests:
            return self.queues.refuse(session_id, "the other board stored nothing of it")
        self.queues.refused.pop(session_id, None)
        self._suspects.discard(session_id)
        if draft.has_more or draft.update.is_gone or not draft.is_all_in(held):
            self.queues.add_to_backlog(session_id, is_first=True)
        return None


def _receipts_in(reply: Reply, session_ids: list[str]) -> dict[str, Receipt]:
    given = {receipt.session: receipt for receipt in reply.receipts}
    return {one: given.get(one) or Receipt(one, refused="the other board gave no receipt") for one in session_ids}
