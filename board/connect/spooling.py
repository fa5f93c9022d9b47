"""Keeps a hook's payload for a daemon that is down. The installed hook carries this source and that of masking."""

import json
import os
import re

from board.core.masking import Masker

# A file counts as at least one block, so one figure caps both the size (256 MiB) and the number of files.
BLOCK = 16 * 1024
CAPACITY = 16 * 1024
LONGEST_STRING = 128 * 1024
# The daemon matches these with the transcript by their text.
NEVER_SHORTENED = ("prompt", "last_assistant_message")
DEEPEST = 64
STAMP_WIDTH = 24


def spool(home: str, microseconds: int, cli: str, query: str, payload: bytes) -> None:
    """Write one delivery. Raises ValueError for a payload that is not JSON, which the daemon would refuse too."""
    content = f"1 {cli} {query}\n".encode() + masked(payload)
    folder, cache = os.path.join(home, "spool"), os.path.join(home, "cache")
    os.umask(0o077)
    for needed in (folder, cache):
        os.makedirs(needed, exist_ok=True)
    if not reserve(folder, os.path.join(cache, "spool-tally"), blocks(len(content))):
        with open(os.path.join(folder, "dropped"), "ab") as dropped:
            dropped.write(b".")
        return
    name = f"{microseconds:020}-{os.getpid()}.hook"
    unfinished = os.path.join(folder, "." + name)
    try:
        with open(unfinished, "wb") as file:
            file.write(content)
        os.replace(unfinished, os.path.join(folder, name))
    except OSError:
        os.unlink(unfinished)
        raise


def blocks(size: int) -> int:
    return size // BLOCK + 1


def reserve(folder: str, tally_path: str, wanted: int) -> bool:
    """Claim room in the spool, mostly without listing it.

    The tally is the folder's time at the last count, then a byte for each block counted or claimed since. The daemon
    drains without telling it, so it can only be too high: count again when it says "full" of a folder that has changed.
    """
    stamp = b"%*d" % (STAMP_WIDTH, os.stat(folder).st_mtime_ns)
    with open(tally_path, "a+b") as tally:
        used = tally.tell() - STAMP_WIDTH
        tally.seek(0)
        if used < 0 or (used + wanted > CAPACITY and tally.read(STAMP_WIDTH) != stamp):
            used = count_blocks(folder)
            tally.truncate(0)
            tally.write(stamp + b"." * used)
        if used + wanted > CAPACITY:
            return False
        tally.write(b"." * wanted)
        return True


def count_blocks(folder: str) -> int:
    total = 0
    for entry in os.scandir(folder):
        try:
            total += blocks(entry.stat().st_size) if entry.name.endswith(".hook") else 0
        except FileNotFoundError:
            continue  # drained meanwhile
    return total


def masked(payload: bytes) -> bytes:
    value = json.loads(without_deep_values(payload.decode("utf-8-sig", "replace")), strict=False)
    # Masking comes first: a cut could leave half a secret, which no pattern knows.
    text = json.dumps(shortened(Masker().value(value)), ensure_ascii=False, separators=(",", ":"))
    # The way through UTF-16 turns lone surrogates into U+FFFD.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def without_deep_values(text: str) -> str:
    """Cut what is nested too deeply while it is still text, since parsing it would exhaust the stack."""
    if text.count("[") + text.count("{") <= DEEPEST:
        return text
    kept, resume, depth = [], 0, 0
    for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', text):
        if token[1]:
            depth += 1
            if depth == DEEPEST + 1:
                kept.append(text[resume : token.start()] + '"[nested too deeply]"')
        elif token[2]:
            if depth == DEEPEST + 1:
                resume = token.end()
            depth -= 1
    return "".join(kept) + text[resume:]


def shortened(value: object) -> object:
    if isinstance(value, dict):
        return {key: item if key in NEVER_SHORTENED else shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if isinstance(value, str) and len(value) > LONGEST_STRING:
        half = LONGEST_STRING // 2
        return f"{value[:half]}\n[… {len(value) - LONGEST_STRING} characters cut …]\n{value[-half:]}"
    if isinstance(value, float) and not abs(value) < float("inf"):
        return None  # Python reads NaN and 1e999, and would write them as words that are not JSON
    return value
