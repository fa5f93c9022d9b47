"""The names of a session's two files, which are safe on any file system, and the `.who.json` sidecar's content."""

import functools
import hashlib
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from board.model.cleaning import fit
from board.model.identity import Identity
from board.model.jsontext import decode, encode
from board.model.masking import Masker
from board.model.text import FIELD_BYTES
from board.system.files import open_private, write_whole

LOG_SUFFIX = ".jsonl"
SIDECAR_SUFFIX = ".who.json"

_LONGEST_STEM = 255 - len(SIDECAR_SUFFIX)
_HASHED = re.compile(r".*~[0-9a-f]{16}")

_KEYS = ("agentId", "name", "model", "task")
_USUAL = 400
_LARGEST = 32 * FIELD_BYTES  # four full fields, with every byte escaped


def plain_stem(session_id: str) -> str | None:
    """The session's file name without its suffix, or None if that name would be too long."""
    stem = _percent_encoded(session_id)
    return stem if len(stem) <= _LONGEST_STEM else None


def hashed_stem(session_id: str) -> str:
    """No plain stem holds a `~`, so a hashed stem never equals a plain one."""
    return f"{_percent_encoded(session_id)[:64]}~{hashlib.sha256(session_id.encode()).hexdigest()[:16]}"


def id_in_stem(stem: str) -> str | None:
    """The session id in a file name. None for a hashed name, where the id must be read from the log's lines."""
    return None if _HASHED.fullmatch(stem) else unquote(stem)


def stem_of(file_name: str) -> str | None:
    """None for a file that is neither a log nor a sidecar."""
    for suffix in (LOG_SUFFIX, SIDECAR_SUFFIX):
        if file_name.endswith(suffix) and not file_name.startswith("."):
            return file_name.removesuffix(suffix)
    return None


def _percent_encoded(session_id: str) -> str:
    return quote(session_id, safe="").replace("~", "%7E")


def read_sidecar(path: str | Path, masker: Masker) -> Identity | None:
    """The identity in a sidecar, or None (unknown) if the file is missing, unparsable or of another shape."""
    try:
        descriptor = open_private(path, os.O_RDONLY)  # a start reads every sidecar, and a file object doubles the cost
        try:
            data = os.read(descriptor, _USUAL)  # reading `_LARGEST` bytes would allocate that much for every sidecar
            if len(data) == _USUAL:
                data += os.read(descriptor, _LARGEST - _USUAL)
            return _parsed(data, masker)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None


@functools.lru_cache(maxsize=32)
def _parsed(data: bytes, masker: Masker) -> Identity | None:
    """Parses a sidecar. The result is cached because most sidecars are equal: a person, and one of a few models."""
    return identity_in(decode(data), masker)


def identity_in(content: Any, masker: Masker) -> Identity | None:
    if type(content) is not dict or content.keys() != set(_KEYS):
        return None
    values = [content[key] for key in _KEYS]
    # Only a null agent id means a person, so an empty one must count as unknown.
    if not all(value is None or type(value) is str for value in values) or values[0] == "":
        return None
    return Identity().updated(Identity(*(value and fit(value, masker) for value in values)))


def sidecar_content(identity: Identity) -> dict[str, str | None]:
    return dict(zip(_KEYS, identity, strict=True))


def write_sidecar(path: Path, identity: Identity) -> None:
    write_whole(path, encode(sidecar_content(identity)) + b"\n")
