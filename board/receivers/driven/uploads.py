"""Files that a program hands to an agent. Each has its own folder in `uploads/`, until it expires."""

import asyncio
import contextlib
import mimetypes
import re
import secrets
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from board.engine.ingest import refusal_of
from board.model.event import JSONObject
from board.model.jsontext import without_surrogates
from board.receivers.driven.errors import Refused
from board.store.state_table import StateTable
from board.store.tokens import hash_of
from board.system.files import open_private
from board.system.home import Home

_NOT_IN_NAME = re.compile(r"[\x00-\x1f\x7f]|.*[/\\]", re.DOTALL)
_KEY = re.compile(r"[0-9a-f]{32}")
_LONGEST_NAME_BYTES = 200


class _Upload(msgspec.Struct, frozen=True):
    """The record of one uploaded file."""

    owner: str
    name: str
    expires: float
    sessions: tuple[str, ...] = ()
    """The sessions that were given the file."""


class Uploads:
    """Stores uploaded files, and finds them again by their tokens."""

    def __init__(self, home: Home, clock: Callable[[], float]) -> None:
        self._folder = home.uploads
        self._table = StateTable(home.state, "uploads")
        self._clock = clock

    async def add(self, owner: str, name: str, content: BinaryIO, seconds: int) -> str:
        """Returns the file's token. The record is written first, so that a file left by a crash still expires."""
        token = f"ff_{secrets.token_hex(16)}"
        key, upload = _key_of(token), _Upload(owner, _plain_name(name), self._clock() + seconds)
        try:
            self._save({key: upload})
            await asyncio.to_thread(_write, self._folder / key / upload.name, content)
        except OSError as error:
            with contextlib.suppress(OSError):
                self._delete([key])
            raise refusal_of(error) from None
        return token

    def check(self, owner: str, tokens: Sequence[str]) -> None:
        for token in tokens:
            self._find(owner, token)

    def attach(self, session_id: str, owner: str, tokens: Sequence[str]) -> list[JSONObject]:
        """Notes that the session was given these files, and returns the prompt blocks that link to them."""
        found = {_key_of(token): self._find(owner, token) for token in tokens}
        new = {key: upload for key, upload in found.items() if session_id not in upload.sessions}
        try:
            self._save(
                {key: msgspec.structs.replace(one, sessions=(*one.sessions, session_id)) for key, one in new.items()}
            )
        except OSError as error:
            raise refusal_of(error) from None
        return [_link_to(self._folder / key / upload.name) for key, upload in found.items()]

    def expire(self) -> None:
        self._delete([key for key in self._table if (one := self._get(key)) and one.expires <= self._clock()])

    def delete_for_sessions(self, session_ids: Collection[str]) -> None:
        gone = set(session_ids)
        self._delete([key for key in self._table if (one := self._get(key)) and not gone.isdisjoint(one.sessions)])

    def _get(self, key: str) -> _Upload | None:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(self._table.get(key), _Upload) if _KEY.fullmatch(key) else None
        return None

    def _find(self, owner: str, token: str) -> _Upload:
        key = _key_of(token)
        upload = self._get(key)
        is_valid = upload and upload.owner == owner and upload.expires > self._clock()
        if not (upload and is_valid and (self._folder / key / upload.name).is_file()):
            raise Refused(f"the file token {token[:40]!r} is unknown or has expired: upload the file to /files")
        return upload

    def _save(self, uploads: dict[str, _Upload]) -> None:
        self._table.update(msgspec.to_builtins(uploads), sync=False)

    def _delete(self, keys: list[str]) -> None:
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self._folder / key)
        if keys:
            self._table.erase(keys)


def _key_of(token: str) -> str:
    return hash_of(token)[:32]


def _plain_name(name: str) -> str:
    """A safe file name. A long name keeps its end, because the extension tells the file's type."""
    plain = _NOT_IN_NAME.sub("", without_surrogates(name)).encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore")
    return plain if plain.strip(". ") else "file"


def _write(path: Path, content: BinaryIO) -> None:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    with open(path, "xb", opener=open_private) as file:
        shutil.copyfileobj(content, file)


def _link_to(path: Path) -> JSONObject:
    link = {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
    return link | ({"mimeType": media_type} if (media_type := mimetypes.guess_type(path.name)[0]) else {})
