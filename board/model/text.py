"""Fits text to the board's limits, always leaving a visible mark where something was taken out."""

import re

SUMMARY_CHARS = 300
FIELD_BYTES = 64 * 1024
SHORTEST_BASE64_RUN = 1024

_BLOCK = SHORTEST_BASE64_RUN // 2
_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80})?(?:;[\w.=-]{1,40}){0,4};base64,([A-Za-z0-9+/]{16,}+=*)")
_BASE64_RUN = re.compile(r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+(?:\r?\n)?)++(?:[A-Za-z0-9+/]*+=++)?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAGIC = {"iVBOR": "image/png", "/9j/": "image/jpeg", "R0lGO": "image/gif", "JVBER": "application/pdf"}


def one_line(text: str) -> str:
    if not text.isprintable():
        text = " ".join(text[: 16 * SUMMARY_CHARS].split())
    return text if len(text) <= SUMMARY_CHARS else text[: SUMMARY_CHARS - 1] + "…"


def first_line(text: str) -> str:
    return one_line(text.lstrip().partition("\n")[0].rstrip())


def head_and_tail(text: str) -> str:
    if len(text) <= FIELD_BYTES // 4:
        return text
    data = text.encode()
    if len(data) <= FIELD_BYTES:
        return text
    keep = FIELD_BYTES // 2 - 64
    head, tail = data[:keep].decode(errors="ignore"), data[-keep:].decode(errors="ignore")
    return f"{head}\n[… {byte_size(len(data) - 2 * keep)} cut …]\n{tail}"


def plain(text: str | None) -> str:
    """Line breaks and tabs stay. Other control characters are spelled out."""
    text = _COLOUR.sub("", text or "").replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" or count >= 10 else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def base64_note(media_type: str | None, encoded: str) -> str:
    guessed = next((name for magic, name in _MAGIC.items() if encoded.startswith(magic)), "base64 data")
    return f"[{media_type or guessed}, {byte_size(len(encoded) * 3 // 4)}, not stored]"


def without_base64(text: str) -> str:
    if ";base64," in text:
        text = _DATA_URL.sub(lambda url: base64_note(url[1], url[2]), text)
    # A long run fills a whole block with no space in it, which prose and code hardly ever do.
    starts = range(0, len(text) - _BLOCK + 1, _BLOCK)
    if len(text) >= SHORTEST_BASE64_RUN and any(text.find(" ", start, start + _BLOCK) < 0 for start in starts):
        text = _BASE64_RUN.sub(_note_for_run, text)
    return text


def _note_for_run(run: re.Match[str]) -> str:
    text = run[0]
    # Hex dumps, lists of hashes, DNA and rulers of one letter use far fewer symbols.
    is_encoded = len(text) >= SHORTEST_BASE64_RUN and (text.startswith(tuple(_MAGIC)) or len(set(text[:8192])) > 40)
    return base64_note(None, text) + ("\n" if text.endswith("\n") else "") if is_encoded else text
