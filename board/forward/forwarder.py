"""Runs the sender that the settings ask for, and says how it is doing."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable, Iterator

from board.engine.engine import Engine
from board.forward.link import Link
from board.forward.packing import Draft, Packer
from board.forward.sender import Sender
from board.forward.settings import Settings, Sharing, home_id, own_key, read_settings
from board.forward.status import ForwardingStatus, findings_of
from board.forward.tasks import until_first_ends
from board.forward.updates import NotYet, Source, Updates
from board.model.finding import Finding
from board.model.forwarding import Held, Update
from board.model.jsontext import encode
from board.model.receiving import accept
from board.queries.local.summaries import Summaries
from board.system.files import FileStamp, stamp_of
from board.system.time_slice import MOST_BYTES_ON_THE_LOOP
from board.system.workers import WorkerDied

_SHOWN_AFTER_SECONDS = 10
"""The page says nothing of a shorter lag or outage, such as a restart of the other board."""
_PREVIEW_BYTES = 1 << 20


class Forwarder:
    """Built when the daemon first finds settings. From then on it follows their changes."""

    def __init__(
        self, engine: Engine, summaries: Summaries, has_loaded: Callable[[], bool], *, is_running: bool
    ) -> None:
        """`is_running` is False in a command that stands in for a daemon that is down."""
        self._engine = engine
        self._is_running = is_running
        self._source = Source(engine, summaries, has_loaded)
        self._stamp: FileStamp | None = None
        self._is_outdated = asyncio.Event()
        self._settings: Settings | None = None
        self._unusable: str | None = None
        self._sender: Sender | None = None
        self.reload()

    def reload(self) -> bool:
        """Reads the settings again if their file has changed, and returns whether it had."""
        home = self._engine.home
        if (stamp := stamp_of(home.forwarding)) == self._stamp:
            return False
        self._stamp, self._sender = stamp, None
        try:
            self._settings, self._unusable = read_settings(home), None
        except ValueError as error:
            self._settings, self._unusable = None, str(error)
        self._is_outdated.set()
        return True

    async def run(self) -> None:
        while True:
            self._is_outdated.clear()
            sending = [self._send(self._settings)] if self._settings else []
            await until_first_ends(self._is_outdated.wait(), *sending)

    async def _send(self, settings: Settings) -> None:
        packer = self._packer(settings.sharing)
        link = await asyncio.to_thread(Link, settings, packer.home)

        def is_wanted() -> bool:
            return not self.reload() and self._settings is settings

        try:
            self._sender = Sender(self._source, settings.sharing, packer, link, is_wanted)
            await self._sender.run()
        finally:
            self._sender = None
            await link.close()

    def _packer(self, sharing: Sharing) -> Packer:
        key = own_key(self._engine.home)
        host = socket.gethostname().encode(errors="replace").decode()
        return Packer(home_id(key), host, sharing.share, key, self._engine.config.masking, {})

    def status(self) -> ForwardingStatus | None:
        """None if nothing is forwarded."""
        settings, sender, registry = self._settings, self._sender, self._engine.registry
        if settings is None:
            return None
        status = ForwardingStatus(settings.url, settings.sharing.share, settings.sharing.projects, is_checking=True)
        if not self._is_running:
            updates = Updates(self._source, settings.sharing, is_dry_run=True)
            shared = filter(updates.is_shared, registry.newest_first())
            status.is_running, status.is_checking = False, False
            status.behind = sum(updates.lacks_lines(session, None) for session in shared)
        elif sender:
            status.owner, status.is_checking = sender.owner, sender.is_checking or sender.owner is None
            status.behind, status.lag = sender.queues.behind, round(sender.queues.lag, 1)
            status.refused = {one: registry.masker.text(why.reason) for one, why in sender.queues.refused.items()}
            if sender.failure:
                status.failure, status.mend = str(sender.failure), sender.failure.mend
                status.failing_for = round(time.monotonic() - sender.failing_since, 1)
        return status

    def findings(self) -> Iterator[Finding]:
        self.reload()
        if self._unusable:
            yield Finding("problem", f"Nothing is forwarded: {self._unusable}.", "Run `board forward URL` again.")
        elif status := self.status():
            yield from findings_of(status)

    def problems(self) -> list[Finding]:
        """What the board page shows: one line at most."""
        status = self.status()
        is_lasting = status and max(status.lag, status.failing_for) >= _SHOWN_AFTER_SECONDS
        if status and not (is_lasting or status.mend or status.refused):
            return []
        return [finding for finding in self.findings() if finding.level != "ok"][:1]

    async def preview(self, sharing: Sharing, after: str) -> bytes:
        """One page of a dry run, as JSON Lines: the updates for a receiver that has nothing, by session id.

        The first page starts with the fields that every batch has.
        """
        packer, updates = self._packer(sharing), Updates(self._source, sharing, is_dry_run=True)
        page = bytearray(b"" if after else packer.heartbeat() + b"\n")
        ids = [one.id async for one in self._engine.registry.newest_first_in_slices() if one.id > after]
        for session_id in sorted(ids):
            held: Held | None = None
            while True:
                try:
                    draft = await updates.draft(session_id, held, _PREVIEW_BYTES)
                except NotYet:
                    await asyncio.sleep(0.1)
                    continue
                except OSError:
                    break
                read = await self._read(packer, draft) if draft else []
                if not (draft and read and (accepted := accept(held, read[0]))):
                    break
                page += encode(read[0]) + b"\n"
                held = accepted.held
                updates.note_stored(draft.update, held)
                if not draft.has_more:
                    break
            if len(page) >= _PREVIEW_BYTES:
                break
            await asyncio.sleep(0)
        return bytes(page)

    async def _read(self, packer: Packer, draft: Draft) -> list[Update]:
        """A thread that decodes many lines would keep the interpreter from the event loop, so a worker does that."""
        if packer.bytes_to_decode([draft]) > MOST_BYTES_ON_THE_LOOP:
            with contextlib.suppress(WorkerDied):
                return await self._engine.workers.run(packer.updates, [draft])
        return await asyncio.to_thread(packer.updates, [draft])
