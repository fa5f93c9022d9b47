"""Delivers the hook payloads, events and tagged runs that were kept while this home's daemon was down or slow."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Collection
from pathlib import Path

from board.engine.engine import Engine
from board.engine.ingest import NotStored, refuse_forwarded
from board.model.event import Event
from board.model.finding import Finding, first_few
from board.model.jsontext import decode, encode
from board.model.spellings import as_meant
from board.receivers.hooks import Hooks
from board.system.files import open_private
from board.system.time_slice import in_thread

logger = logging.getLogger(__name__)

SPOOL_VERSION = "1"

_ABANDONED_DRAFT_SECONDS = 3600
_MOST_HELD_BACK = 200


class Spool:
    """The files in `spool/`. A delivery that fails never holds up the later ones."""

    def __init__(self, engine: Engine, hooks: Hooks) -> None:
        self.folder = engine.home.spool
        self.caught_up = False
        self._hooks = hooks
        self._engine = engine
        self._draining = asyncio.Lock()
        self._faults: dict[str, str] = {}
        """The files on which the board itself failed. They stay, and are tried again at the next start."""
        self._has_reclaimed = False

    async def drain(self) -> None:
        """Delivers the spooled files, oldest first.

        A file is deleted only after its events are stored. That is safe across a crash, because a second delivery
        stores nothing.
        """
        async with self._draining:
            await self._drain()

    def findings(self) -> list[Finding]:
        mend = "It is kept, and tried again when the board next starts. The board's terminal shows the fault."
        problems = [
            Finding("problem", f"{self.folder / name} could not be delivered: the board has a fault ({fault}).", mend)
            for name, fault in self._faults.items()
            if (self.folder / name).exists()
        ]
        return first_few(problems, "spooled deliveries that failed")

    async def _drain(self) -> None:
        if not self._has_reclaimed:
            from board.client.destination import reclaim_own_address  # a start need not wait for the client's code

            reclaim_own_address(str(self.folder.parent))
            self._has_reclaimed = True
        names = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []
        held_back: list[NotStored] = []
        for name in names:
            try:
                if name.startswith("."):
                    self._drop_if_abandoned(self.folder / name)
                elif name.endswith((".hook", ".events", ".run")) and name not in self._faults:
                    self.caught_up = False
                    await self._deliver(self.folder / name)
                    await asyncio.sleep(0)
            except FileNotFoundError:
                continue
            except NotStored as error:
                # One unwritable log must not hold up other sessions. Many failures point to the disk, so the drain then
                # stops.
                held_back.append(error)
                if len(held_back) > _MOST_HELD_BACK:
                    raise
            except Exception as error:
                logger.exception("%s could not be delivered", self.folder / name)
                self._faults[name] = type(error).__name__
        self.caught_up = True
        if held_back:
            raise held_back[0]

    def drop_refused(self, session_ids: Collection[str]) -> None:
        """Deletes the refused, failed and half-written files that name one of these sessions."""
        names = [encode(session_id) for session_id in session_ids]
        for path in (*self.folder.glob("*.refused"), *self.folder.glob(".*"), *map(self.folder.joinpath, self._faults)):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                content = path.read_bytes()
                if any(name in content for name in names):
                    path.unlink()

    async def _deliver(self, path: Path) -> None:
        try:
            header, _, body = path.read_bytes().partition(b"\n")
            version, _, rest = header.decode(errors="replace").partition(" ")
            cli, _, context = rest.partition(" ")
            if version != SPOOL_VERSION or not (cli in ("events", "run") or self._hooks.handler_of(cli)):
                raise ValueError("its first line is not one that this version writes")
            if cli == "events":
                await self._post(path, body)
            elif cli == "run":
                self._engine.ingest.run_tags.add(decode(body))
            else:
                await self._hooks.deliver(cli, body, context, was_spooled=True)
        except (ValueError, IsADirectoryError, PermissionError) as error:
            logger.warning("%s is set aside: %s", path, error)
            path.rename(path.with_suffix(".refused"))
        else:
            path.unlink()

    async def _post(self, path: Path, body: bytes) -> None:
        """Stores a spooled batch.

        Bad events are set aside and the rest are stored, since the sender cannot resend them.
        """
        events, refused = await in_thread(self._events_in, path, body)
        refuse_forwarded(events)
        await self._engine.batches.store(events, self._engine.ingest.post)
        if refused:
            with open(path.with_suffix(".refused"), "wb", opener=open_private) as aside:
                aside.write(b"\n".join([b"1 events", *refused]))

    def _events_in(self, path: Path, body: bytes) -> tuple[list[Event], list[bytes]]:
        """The clean events, and the lines that hold none."""
        events, refused = [], []
        for line in filter(None, body.split(b"\n")):
            try:
                events.append(self._hooks.cleaned(as_meant(decode(line), lambda text: logger.warning("%s", text))))
            except ValueError as error:
                logger.warning("an event in %s is set aside: %s", path, error)
                refused.append(line)
        return events, refused

    def _drop_if_abandoned(self, draft: Path) -> None:
        if draft.is_file() and draft.stat().st_mtime < time.time() - _ABANDONED_DRAFT_SECONDS:
            draft.unlink()
