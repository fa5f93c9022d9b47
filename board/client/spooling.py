"""Writes a hook's payload or a batch of events to the spool, for a board that is down. Part of the installed hook."""

import json
import os
import re

from board.client.destination import AWAY, SUFFIXES, Destination, make_folder, open_private
from board.model.masking import Masker

# A file counts as at least one block, so one figure caps both the size (256 MiB) and the number of files.
_BLOCK_BYTES = 16 * 1024
_MAX_BLOCKS = 16 * 1024
_MAX_STRING_LENGTH = 128 * 1024
# The daemon matches these fields with the transcript by their whole text.
_NEVER_SHORTENED = ("prompt", "last_assistant_message")
_IDENTIFIERS = ("session", "parent", "id", "request")
_MAX_DEPTH = 64
_STAMP_WIDTH = 24


def follow_up(home: str, url: str, undelivered: tuple[int, str, str, bytes] | None, *, is_held: bool) -> None:
    """The hook's slow path: the payload was not delivered, or went to a board that is new to this home.

    `is_held` says that the board's disk refused the payload. That board keeps it in memory, or reports it as lost.
    """
    to = Destination(home, url, os.environ.get("BOARD_TOKEN", ""))
    if undelivered:
        try:
            spool_hook(to, *undelivered)
        except OSError:
            if not is_held:
                _count_unwritten(to)
            raise
    else:
        to.note_answer()
    to.start_courier()


def _count_unwritten(to: Destination) -> None:
    """Makes a file one byte longer without writing to it, which takes no space and so works on most full disks."""
    with open(os.path.join(to.spool, "unwritten"), "ab", opener=open_private) as file:
        file.truncate(file.tell() + 1)


def spool_hook(to: Destination, microseconds: int, cli: str, query: str, payload: bytes) -> bool:
    """Raises ValueError for a payload that is not JSON, which the daemon would refuse too."""
    masker = Masker()
    header = re.sub(r"(?:%[0-9a-f]{2})+", lambda value: _masked_label(value[0], masker), f"1 {cli} {query}\n")
    return _write_spool_file(to, microseconds, ".hook", header.encode() + _encoded(masker.value(_parsed(payload))))


def _masked_label(escaped: str, masker: Masker) -> str:
    """The hook escapes every byte of a value that is more than letters and digits."""
    text = bytes.fromhex(escaped.replace("%", "")).decode(errors="replace")
    return "%" + masker.text(text).encode().hex("%")


def spool_events(to: Destination, microseconds: int, lines: list[bytes]) -> bool:
    masker = Masker()
    masked = [_encoded(_with_identifiers(event, masker.value(event))) for event in map(_parsed, lines)]
    return _write_spool_file(to, microseconds, ".events", b"\n".join([b"1 events", *masked]))


def spool_tagged_run(to: Destination, microseconds: int, run: bytes) -> bool:
    """Only the home's own daemon reads such a file. A courier leaves it alone, since its token may only post."""
    return _write_spool_file(to, microseconds, ".run", b"1 run\n" + _encoded(Masker().value(_parsed(run))))


def _write_spool_file(to: Destination, microseconds: int, suffix: str, content: bytes) -> bool:
    """Writes one delivery. Returns False if the spool is full."""
    for needed in ("spool", "cache"):
        make_folder(to.home, needed)
    is_away = to.is_other_board()
    has_room = _reserve(to.spool, os.path.join(to.home, "cache", "spool-tally"), _blocks(len(content)))
    if has_room:
        name = f"{microseconds:020}-{os.urandom(4).hex()}-{to.tag}{suffix}{AWAY * is_away}"
        temporary = os.path.join(to.spool, "." + name)
        try:
            with open(temporary, "wb", opener=open_private) as file:
                file.write(content)
            os.replace(temporary, os.path.join(to.spool, name))
        except OSError:
            os.unlink(temporary)
            raise
    else:
        with open(os.path.join(to.spool, "dropped"), "ab", opener=open_private) as dropped:
            dropped.write(b".")
    to.note_spooled(is_away)
    return has_room


def _blocks(size: int) -> int:
    return size // _BLOCK_BYTES + 1


def _reserve(folder: str, tally_path: str, wanted: int) -> bool:
    """Claims blocks in the spool, usually without listing the folder. Returns False if there is no room.

    The tally file holds the folder's mtime at the last count, then one byte for each block counted or claimed since.
    The daemon drains the spool without updating the tally, which can therefore only be too high. So the files are
    counted again when the tally says "full" and the folder has changed.
    """
    stamp = b"%*d" % (_STAMP_WIDTH, os.stat(folder).st_mtime_ns)
    with open(tally_path, "a+b", opener=open_private) as tally:
        used = tally.tell() - _STAMP_WIDTH
        tally.seek(0)
        if used < 0 or (used + wanted > _MAX_BLOCKS and tally.read(_STAMP_WIDTH) != stamp):
            used = _count_blocks(folder)
            tally.truncate(0)
            tally.write(stamp + b"." * used)
        if used + wanted > _MAX_BLOCKS:
            return False
        tally.write(b"." * wanted)
        return True


def _count_blocks(folder: str) -> int:
    total = 0
    for entry in os.scandir(folder):
        try:
            total += _blocks(entry.stat().st_size) if entry.name.endswith(SUFFIXES) else 0
        except FileNotFoundError:
            continue  # drained meanwhile
    return total


def _parsed(payload: bytes) -> object:
    return json.loads(_without_deep_values(payload.decode("utf-8-sig", "replace")), strict=False)


def _with_identifiers(event: object, masked: object) -> object:
    """Restores the ids after masking, which could otherwise merge two sessions, events or requests."""
    if isinstance(event, dict) and isinstance(masked, dict):
        masked |= {name: event[name] for name in _IDENTIFIERS if isinstance(event.get(name), str)}
        _with_identifiers(event.get("usage"), masked.get("usage"))
    return masked


def _encoded(masked: object) -> bytes:
    # Masking comes first: a cut could leave half a secret, which no pattern would match.
    text = json.dumps(_shortened(masked), ensure_ascii=False, separators=(",", ":"))
    # The round trip through UTF-16 turns lone surrogates into U+FFFD.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _without_deep_values(text: str) -> str:
    """Cuts deeply nested values out of the text, because parsing them would exhaust the stack."""
    if text.count("[") + text.count("{") <= _MAX_DEPTH:
        return text
    kept, resume, depth = [], 0, 0
    for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', text):
        if token[1]:
            depth += 1
            if depth == _MAX_DEPTH + 1:
                kept.append(text[resume : token.start()] + '"[nested too deeply]"')
        elif token[2]:
            if depth == _MAX_DEPTH + 1:
                resume = token.end()
            depth -= 1
    return "".join(kept) + text[resume:]


def _shortened(value: object) -> object:
    if isinstance(value, dict):
        return {key: item if key in _NEVER_SHORTENED else _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if isinstance(value, str) and len(value) > _MAX_STRING_LENGTH:
        half = _MAX_STRING_LENGTH // 2
        return f"{value[:half]}\n[… {len(value) - _MAX_STRING_LENGTH} characters cut …]\n{value[-half:]}"
    if isinstance(value, float) and not abs(value) < float("inf"):
        return None  # Python reads NaN and 1e999, and would write them as words that are not JSON
    return value
