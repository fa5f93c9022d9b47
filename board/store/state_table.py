"""The format of `state/`: small durable tables for what no log records.

A table is a JSON Lines journal of `{"v": 1, "key": …, "value": …}`, where the last line for a key stands and a null
value deletes it. A change costs one append; the file is rewritten once most of it is outdated.
"""

import asyncio
import contextlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from board.model.jsontext import NotJSON, decode, encode
from board.store.jsonl import append
from board.system.files import open_private, sync_to_disk, write_whole

logger = logging.getLogger(__name__)

STATE_VERSION = 1

_SLACK_LINES = 200


class StateTable(Mapping[str, Any]):
    """One process writes a table. Others may read it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / f"{name}.jsonl"
        self.is_flushed_later = False
        """If true, no change waits for the disk, and `flush` does the syncing and rewriting. `Syncer.watch` sets it."""
        self._is_unsynced = self._must_be_rewritten = False
        self._flushing = asyncio.Lock()
        self._changed_meanwhile: dict[str, Any] | None = None
        self._values: dict[str, Any] = {}
        self._lines = 0
        self._has_unread_lines = False
        self._is_torn = False
        try:
            self._read(self.path.read_bytes())
        except FileNotFoundError:
            pass
        except OSError as error:
            logger.warning("cannot read %s: %s", self.path, error.strerror)
            self._has_unread_lines = True

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def record(self, key: str) -> dict[str, Any]:
        """For a table of objects. Empty where the key is missing, or its value is of another shape."""
        value = self._values.get(key)
        return value if type(value) is dict else {}

    def update(self, changes: Mapping[str, Any], *, sync: bool = True) -> None:
        """None deletes a key. On OSError nothing has changed."""
        if not changes:
            return
        append(str(self.path), b"\n" * self._is_torn + _lines(changes))
        self._is_torn = False
        if self.is_flushed_later:
            self._is_unsynced |= sync
        elif sync:
            sync_to_disk({str(self.path), str(self.path.parent)})
        for key, value in changes.items():
            self._set(key, value)
        if self._changed_meanwhile is not None:
            self._changed_meanwhile |= changes
        if self._is_mostly_outdated and not self.is_flushed_later:
            with contextlib.suppress(OSError):
                self.compact()

    def erase(self, keys: Iterable[str]) -> None:
        """Deletes the keys, and rewrites the file so that no older line keeps their values."""
        self.update({key: None for key in keys if key in self})
        if self.path.exists():
            self.compact()

    def compact(self) -> None:
        """Drops outdated lines. Lines that could not be read are kept in a copy."""
        if self.is_flushed_later:
            self._must_be_rewritten = True
        else:
            self._keep_unread_lines()
            write_whole(self.path, _lines(self._values), sync=True)
            self._lines, self._has_unread_lines = len(self._values), False

    async def flush(self) -> None:
        """Returns once the changes so far are on the disk, and what was erased is out of the file. Raises OSError."""
        async with self._flushing:
            is_unsynced, must_be_rewritten = self._is_unsynced, self._must_be_rewritten
            self._is_unsynced = self._must_be_rewritten = False
            try:
                if must_be_rewritten:
                    await self._rewrite_in_thread()
                elif self._is_mostly_outdated:
                    with contextlib.suppress(OSError):
                        await self._rewrite_in_thread()
                if is_unsynced or must_be_rewritten:
                    await asyncio.to_thread(sync_to_disk, {str(self.path), str(self.path.parent)})
            except BaseException:
                self._is_unsynced |= is_unsynced
                self._must_be_rewritten |= must_be_rewritten
                raise

    @property
    def _is_mostly_outdated(self) -> bool:
        return self._lines > 2 * len(self._values) + _SLACK_LINES

    async def _rewrite_in_thread(self) -> None:
        draft = self.path.with_name(f".draft-{self.path.name}")
        draft.unlink(missing_ok=True)  # the thread of a cancelled flush may still be writing to it
        values, self._changed_meanwhile = dict(self._values), {}
        try:
            await asyncio.to_thread(_write_and_close, open(draft, "wb", opener=open_private), values)  # noqa: SIM115
            if self._changed_meanwhile:
                append(str(draft), _lines(self._changed_meanwhile))
            self._keep_unread_lines()
            os.replace(draft, self.path)
            self._lines = len(values) + len(self._changed_meanwhile)
            self._has_unread_lines = self._is_torn = False
        finally:
            self._changed_meanwhile = None
            draft.unlink(missing_ok=True)

    def _keep_unread_lines(self) -> None:
        if self._has_unread_lines:
            shutil.copy(self.path, self.path.with_suffix(".unread"))

    def _set(self, key: str, value: Any) -> None:
        self._lines += 1
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value

    def _read(self, data: bytes) -> None:
        self._is_torn = bool(data) and not data.endswith(b"\n")
        for number, line in enumerate(data.split(b"\n"), 1):
            if not line.strip():
                continue
            try:
                entry = decode(line)
            except NotJSON:
                entry = None
            if type(entry) is dict and entry.get("v") == STATE_VERSION and type(entry.get("key")) is str:
                self._set(entry["key"], entry.get("value"))
            elif not self._has_unread_lines:
                logger.warning("%s, line %d: damaged or of a later version, and skipped", self.path, number)
                self._has_unread_lines = True


def _write_and_close(file: IO[bytes], values: Mapping[str, Any]) -> None:
    with file:
        file.write(_lines(values))
        file.flush()
        os.fsync(file.fileno())


def _lines(values: Mapping[str, Any]) -> bytes:
    return b"".join(encode({"v": STATE_VERSION, "key": key, "value": value}) + b"\n" for key, value in values.items())
