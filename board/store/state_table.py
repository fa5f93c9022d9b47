"""The format of `state/`: small durable tables for what no log records.

A table is a JSON Lines journal of `{"v": 1, "key": …, "value": …}`, where the last line for a key stands and a null
value deletes it. A change costs one append; the file is rewritten once most of it is outdated.
"""

import contextlib
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from board.model.jsontext import NotJSON, decode, encode
from board.store.jsonl import append
from board.system.files import sync_to_disk, write_whole

logger = logging.getLogger(__name__)

STATE_VERSION = 1

_SLACK_LINES = 200


class StateTable(Mapping[str, Any]):
    """One process writes a table. Others may read it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / f"{name}.jsonl"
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
        if sync:
            sync_to_disk({str(self.path), str(self.path.parent)})
        for key, value in changes.items():
            self._set(key, value)
        if self._lines > 2 * len(self._values) + _SLACK_LINES:
            with contextlib.suppress(OSError):
                self.compact()

    def erase(self, keys: Iterable[str]) -> None:
        """Deletes the keys, and rewrites the file so that no older line keeps their values."""
        self.update({key: None for key in keys if key in self})
        if self.path.exists():
            self.compact()

    def compact(self) -> None:
        """Drops outdated lines. Lines that could not be read are kept in a copy."""
        if self._has_unread_lines:
            shutil.copy(self.path, self.path.with_suffix(".unread"))
        write_whole(self.path, _lines(self._values), sync=True)
        self._lines, self._has_unread_lines = len(self._values), False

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


def _lines(values: Mapping[str, Any]) -> bytes:
    return b"".join(encode({"v": STATE_VERSION, "key": key, "value": value}) + b"\n" for key, value in values.items())
