"""File names for session ids, safe on file systems that ignore case or limit a name's length."""

import hashlib
import re
from urllib.parse import quote, unquote

LOG_SUFFIX = ".jsonl"
SIDECAR_SUFFIX = ".who.json"

_LONGEST_STEM = 255 - len(SIDECAR_SUFFIX)
_HASHED = re.compile(r".*~[0-9a-f]{16}")


def plain_stem(session_id: str) -> str | None:
    """A file name without its suffix. None where it would be too long."""
    stem = _percent_encoded(session_id)
    return stem if len(stem) <= _LONGEST_STEM else None


def hashed_stem(session_id: str) -> str:
    """No plain stem holds a `~`, so a hashed stem never equals a plain one."""
    return f"{_percent_encoded(session_id)[:64]}~{hashlib.sha256(session_id.encode()).hexdigest()[:16]}"


def id_in_stem(stem: str) -> str | None:
    """None for a hashed stem, whose id is in the log's lines."""
    return None if _HASHED.fullmatch(stem) else unquote(stem)


def stem_of(file_name: str) -> str | None:
    """None for a file that is neither a log nor a sidecar."""
    for suffix in (LOG_SUFFIX, SIDECAR_SUFFIX):
        if file_name.endswith(suffix) and not file_name.startswith("."):
            return file_name.removesuffix(suffix)
    return None


def _percent_encoded(session_id: str) -> str:
    return quote(session_id, safe="").replace("~", "%7E")
