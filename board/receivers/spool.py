"""Delivers the hook payloads and event batches that were kept on disk while this home's daemon was down or slow."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Collection
from pathlib import Path

from board.client.destination import open_private, reclaim_own_address
from board.engine.ingest import Ingest, NotStored
from board.model.jsontext import decode, encode
from board.receivers.hooks import Hooks

logger = logging.getLogger(__name__)

SPOOL_VERSION = "1"

_ABANDONED_DRAFT_SECONDS = 3600
_MOST_HELD_BACK = 200


class Spool:
    def __init__(self, folder: Path, hooks: Hooks, ingest: Ingest) -> None:
        self.folder = folder
        self.caught_up = False
        self._hooks = hooks
        self._ingest = ingest
        self._has_reclaimed = False

    async def drain(self) -> None:
        """Oldest first. A file goes only once its events are stored, and a second delivery stores nothing."""
        if not self._has_reclaimed:
            reclaim_own_address(str(self.folder.parent))
            self._has_reclaimed = True
        names = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []
        held_back: list[NotStored] = []
        for name in names:
            try:
                if name.startswith("."):
                    self._drop_if_abandoned(self.folder / name)
                elif name.endswith((".hook", ".events")):
                    self.caught_up = False
                    self._deliver(self.folder / name)
                    await asyncio.sleep(0)
            except FileNotFoundError:
                continue
            except NotStored as error:
                # One session's log may be at fault, and the others should not wait for it. Many means the disk.
                held_back.append(error)
                if len(held_back) > _MOST_HELD_BACK:
                    raise
        self.caught_up = True
        if held_back:
            raise held_back[0]

    def drop_refused(self, session_ids: Collection[str]) -> None:
        """What was set aside or left half written, and names one of these sessions."""
        names = [encode(session_id) for session_id in session_ids]
        for path in (*self.folder.glob("*.refused"), *self.folder.glob(".*")):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                content = path.read_bytes()
                if any(name in content for name in names):
                    path.unlink()

    def _deliver(self, path: Path) -> None:
        try:
            header, _, body = path.read_bytes().partition(b"\n")
            version, _, rest = header.decode(errors="replace").partition(" ")
            cli, _, context = rest.partition(" ")
            if version != SPOOL_VERSION or cli not in (*self._hooks.clis, "events"):
                raise ValueError("its first line is not one that this version writes")
            if cli == "events":
                self._post(path, body)
            else:
                self._hooks.receive(cli, body, context)
        except (ValueError, IsADirectoryError, PermissionError) as error:
            logger.warning("%s is set aside: %s", path, error)
            path.rename(path.with_suffix(".refused"))
        else:
            path.unlink()

    def _post(self, path: Path, body: bytes) -> None:
        """Nobody is there to send it again, so a bad event does not cost its batch."""
        events, refused = [], []
        for line in filter(None, body.split(b"\n")):
            try:
                events.append(self._hooks.cleaned(decode(line)))
            except ValueError as error:
                logger.warning("an event in %s is set aside: %s", path, error)
                refused.append(line)
        self._ingest.post(events)
        if refused:
            with open(path.with_suffix(".refused"), "wb", opener=open_private) as aside:
                aside.write(b"\n".join([b"1 events", *refused]))

    def _drop_if_abandoned(self, draft: Path) -> None:
        if draft.is_file() and draft.stat().st_mtime < time.time() - _ABANDONED_DRAFT_SECONDS:
            draft.unlink()
