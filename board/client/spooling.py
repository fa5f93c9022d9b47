"""Keeps a hook's payload or a batch of events for a board that is down. The installed hook carries this source."""

import json
import os
import re

from board.client.destination import AWAY, SUFFIXES, Destination, make_folder, open_private
from board.model.masking import Masker

# A file counts as at least one block, so one figure caps both the size (256 MiB) and the number of files.
BLOCK = 16 * 1024
CAPACITY = 16 * 1024
LONGEST_STRING = 128 * 1024
# The daemon matches these with the transcript by their text.
NEVER_SHORTENED = ("prompt", "last_assistant_message")
IDENTIFIERS = ("session", "parent", "id", "request")
DEEPEST = 64
STAMP_WIDTH = 24


def follow_up(hook_script: str, home: str, url: str, undelivered: tuple[int, str, str, bytes] | None) -> None:
    """The hook's slow path: a board did not take the payload, or one that is new to this home did."""
    to = Destination(home, url, os.environ.get("BOARD_TOKEN", ""))
    if undelivered:
        spool_hook(to, *undelivered)
    else:
        to.note_answer()
    to.start_courier(hook_script)


def spool_hook(to: Destination, microseconds: int, cli: str, query: str, payload: bytes) -> bool:
    """Raises ValueError for a payload that is not JSON, which the daemon would refuse too."""
    masker = Masker()
    header = re.sub(r"(?:%[0-9a-f]{2})+", lambda value: masked_label(value[0], masker), f"1 {cli} {query}\n")
    return keep(to, microseconds, ".hook", header.encode() + encoded(masker.value(parsed(payload))))


def masked_label(escaped: str, masker: Masker) -> str:
    """The hook escapes every byte of a value that is more than letters and digits."""
    text = bytes.fromhex(escaped.replace("%", "")).decode(errors="replace")
    return "%" + masker.text(text).encode().hex("%")


def spool_events(to: Destination, microseconds: int, lines: list[bytes]) -> bool:
    masker = Masker()
    masked = [encoded(with_identifiers(event, masker.value(event))) for event in map(parsed, lines)]
    return keep(to, microseconds, ".events", b"\n".join([b"1 events", *masked]))


def keep(to: Destination, microseconds: int, suffix: str, content: bytes) -> bool:
    """Write one delivery. False if the spool is full."""
    for needed in ("spool", "cache"):
        make_folder(to.home, needed)
    is_away = to.is_elsewhere()
    has_room = reserve(to.spool, os.path.join(to.home, "cache", "spool-tally"), blocks(len(content)))
    if has_room:
        name = f"{microseconds:020}-{os.urandom(4).hex()}-{to.tag}{suffix}{AWAY * is_away}"
        unfinished = os.path.join(to.spool, "." + name)
        try:
            with open(unfinished, "wb", opener=open_private) as file:
                file.write(content)
            os.replace(unfinished, os.path.join(to.spool, name))
        except OSError:
            os.unlink(unfinished)
            raise
    else:
        with open(os.path.join(to.spool, "dropped"), "ab", opener=open_private) as dropped:
            dropped.write(b".")
    to.note_spooled(is_away)
    return has_room


def blocks(size: int) -> int:
    return size // BLOCK + 1


def reserve(folder: str, tally_path: str, wanted: int) -> bool:
    """Claim room in the spool, mostly without listing it.

    The tally is the folder's time at the last count, then a byte for each block counted or claimed since. The daemon
    drains without telling it, so it can only be too high: count again when it says "full" of a folder that has changed.
    """
    stamp = b"%*d" % (STAMP_WIDTH, os.stat(folder).st_mtime_ns)
    with open(tally_path, "a+b", opener=open_private) as tally:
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
            total += blocks(entry.stat().st_size) if entry.name.endswith(SUFFIXES) else 0
        except FileNotFoundError:
            continue  # drained meanwhile
    return total


def parsed(payload: bytes) -> object:
    return json.loads(without_deep_values(payload.decode("utf-8-sig", "replace")), strict=False)


def with_identifiers(event: object, masked: object) -> object:
    """Masking these would make two sessions, events or requests into one."""
    if isinstance(event, dict) and isinstance(masked, dict):
        masked |= {name: event[name] for name in IDENTIFIERS if isinstance(event.get(name), str)}
        with_identifiers(event.get("usage"), masked.get("usage"))
    return masked


def encoded(masked: object) -> bytes:
    # Masking comes first: a cut could leave half a secret, which no pattern knows.
    text = json.dumps(shortened(masked), ensure_ascii=False, separators=(",", ":"))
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
