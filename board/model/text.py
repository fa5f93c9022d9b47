"""Fits a sender's text to the board's limits, and makes it safe to show in a page, a terminal or an export."""

import re
from collections.abc import Callable

from board.model.regexes import regex

SUMMARY_CHARS = 300
FIELD_BYTES = 64 * 1024
UNCUT_CHARS = FIELD_BYTES // 4
"""A text of this length fits in a field, whatever its characters are."""
SHORTEST_BASE64_RUN = 1024

_KEPT_BYTES = 4096
_DATA_URL = regex(r"data:([\w.+-]{1,40}/[\w.+-]{1,80})?(?:;[\w.=-]{1,40}){0,4};base64,([A-Za-z0-9+/]{16,}+=*)")
_BASE64_RUN = regex(r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+(?:\r?\n)?)++(?:[A-Za-z0-9+/]*+=++)?")
_MAGIC = {"iVBOR": "image/png", "/9j/": "image/jpeg", "R0lGO": "image/gif", "JVBER": "application/pdf"}

# ECMA-48's escape sequences. The end of each is optional, since a cut may have taken it. The one-character (C1) forms
# must look more complete, because the same characters occur in UTF-8 that was read as Latin-1.
_TERMINAL_CODE = regex(
    r"""
      (?: \x1b\[ | \x9b(?=[0-?mHJK]) ) [0-?]*+ (?: [ ]q | [!-/]{0,2}[@-~] )?  # colours and cursor movements
    | (?: \x1b[\]PX^_] | \x9d[0-9]++; ) [^\x07\x1b\x9c\x9d\n…]*+ [\x07\x9c]?  # links, window titles and images
    | [\x90\x98\x9e\x9f] [ -~]*+ (?: \x9c | \x1b\\ )
    | \x1b [!-/]{0,2} [0-~]?  # all others, such as the choice of a character set
    """,
    re.VERBOSE,
)
_LONGEST_CUT_CODE = 2048
_COLOUR = regex(r"\x1b\[[0-9;:]*+m")
_CURSOR_TO_LINE_START = regex(r"\x1b\[[01]?G")
_HIDDEN = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_CONTROL_OR_OVERRIDE = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")
# The bell, character set shifts, and direction embeddings and isolates. Text in any script reads well without them.
_NEEDLESS = regex("[\x07\x0e\x0f\u202a-\u202c\u2066-\u2069]")
_RIGHT_TO_LEFT_MARK = regex("[\u061c\u200f]")
_RIGHT_TO_LEFT_LETTER = regex("[\u05d0-\u05f2\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f]")


def one_line(text: str) -> str:
    if not text.isprintable():
        text = " ".join(text[: 16 * SUMMARY_CHARS].split())
    return text if len(text) <= SUMMARY_CHARS else text[: SUMMARY_CHARS - 1] + "…"


def single_spaced(text: str) -> str:
    """The text's words, with one space between each two."""
    is_so_already = text.isprintable() and "  " not in text  # the space is the only white space that is printable
    return text.strip() if is_so_already else " ".join(text.split())


def first_line(text: str) -> str:
    return one_line(text.lstrip().partition("\n")[0].rstrip())


def head_and_tail(text: str, lines_to_keep: Callable[[str], list[str]] = lambda _: []) -> str:
    """`lines_to_keep` chooses a few short lines of the middle, which stay between the head and the tail."""
    if len(text) <= UNCUT_CHARS:
        return text
    data = text.encode()
    if len(data) <= FIELD_BYTES:
        return text
    keep = FIELD_BYTES // 2 - 64
    kept = ""
    if lines_to_keep(text):
        keep -= _KEPT_BYTES // 2
        start, end = max(0, data.rfind(b"\n", 0, keep)), data.find(b"\n", len(data) - keep)
        lines = lines_to_keep(data[start : end if end >= 0 else None].decode())
        while len((kept := "".join(f"{line}\n[…]\n" for line in lines)).encode()) > _KEPT_BYTES:
            del lines[0]
    head, tail = data[:keep].decode(errors="ignore"), data[-keep:].decode(errors="ignore")
    # Without its start, the rest of a terminal code would read as text.
    cut = len(text) - len(tail)
    code_start = text.rfind("\x1b", cut - _LONGEST_CUT_CODE, cut)
    if code_start >= 0 and (code := _TERMINAL_CODE.match(text, code_start, cut + _LONGEST_CUT_CODE)):
        tail = text[max(cut, code.end()) :]
    return f"{head}\n[… {byte_size(len(data) - 2 * keep)} cut …]\n{kept}{tail}"


def without_terminal_codes(text: str) -> str:
    may_have_code = "\x1b" in text or (not text.isascii() and ("\x9b" in text or "\x9c" in text or "\x9d" in text))
    return _TERMINAL_CODE.sub("", text) if may_have_code else text


def plain(text: str | None) -> str:
    """Text to read: without terminal codes, and with nothing left that can act on a terminal or reverse words.

    Line breaks, tabs and the joiners of emoji and scripts stay. Other control characters are spelled out.
    """
    if not text or text.isprintable():
        return text or ""
    text = _NEEDLESS.sub("", without_terminal_codes(text)).replace("\r\n", "\n").replace("\r", "\n")
    if _RIGHT_TO_LEFT_MARK.search(text):
        # Such a mark belongs with right-to-left words. In any other line it could only swap numbers and signs.
        lines = text.split("\n")
        text = "\n".join(
            one if _RIGHT_TO_LEFT_LETTER.search(one) else _RIGHT_TO_LEFT_MARK.sub("", one) for one in lines
        )
    return _CONTROL_OR_OVERRIDE.sub(_spelled_out, text)


def escape_controls(text: str) -> str:
    """For commands, code and paths: removes nothing, and spells out whatever could hide or reorder a part."""
    return _HIDDEN.sub(_spelled_out, text.replace("\r\n", "\n"))


def plain_request(summary: str | None) -> str:
    """For the summary of a wait, which may quote a command. It loses only colour codes, which can hold no words."""
    return escape_controls(_COLOUR.sub("", summary or ""))


def terminal_text(output: str) -> str:
    """A command's output as a terminal would have shown it: a line that was drawn again shows its last state."""
    lines = without_terminal_codes(_CURSOR_TO_LINE_START.sub("\r", output)).strip("\r\n").split("\n")
    return plain("\n".join(_after_backspaces(line.rstrip("\r").rpartition("\r")[2]) for line in lines))


def _after_backspaces(line: str) -> str:
    if "\b" not in line:
        return line
    kept: list[str] = []
    for character in line:
        if character != "\b":
            kept.append(character)
        elif kept:
            kept.pop()
    return "".join(kept)


def _spelled_out(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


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
    # A run has no space in it, and prose and code hardly ever go that far without one.
    start, last_start = 0, len(text) - SHORTEST_BASE64_RUN
    while start <= last_start:
        if not (start := text.rfind(" ", start, start + SHORTEST_BASE64_RUN) + 1):
            return _BASE64_RUN.sub(_note_for_run, text)
    return text


def _note_for_run(run: re.Match[str]) -> str:
    text = run[0]
    # Hex dumps, lists of hashes, DNA and rulers of one letter use far fewer symbols.
    is_encoded = len(text) >= SHORTEST_BASE64_RUN and (text.startswith(tuple(_MAGIC)) or len(set(text[:8192])) > 40)
    return base64_note(None, text) + ("\n" if text.endswith("\n") else "") if is_encoded else text
