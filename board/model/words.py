"""What counts as a word. Events and queries are folded alike, and SQLite then only splits at ASCII punctuation."""

import functools
import unicodedata
from collections.abc import Iterator
from typing import Any, Final

from board.model.event import Event
from board.model.event_codes import TOOK_EFFECT, result_of
from board.model.regexes import regex
from board.model.remembered import Remembered
from board.model.text import without_terminal_codes

# Private-use characters fold to a space, so no text or query can spell these.
_GAP = " \ue000 ".encode()
_PATH_PART = "\ue001"
_KIND = "\ue002"
SPELLS_OPERATOR = "\ue003"
"""The word of an event whose own text holds something like `file:../lib`, which a search would take for an operator."""

_SEARCHED_FIELDS: Final = ("cmd", "detail", "diff", "summary", "file", "tool", "title")

SEPARATORS = r"\x00-/:-@\[-`{-\x7f"  # spelled this way round, since a range over all of Unicode is slow to compile
WORD = regex(f"[^{SEPARATORS}]+")
_SEPARATOR_SET = frozenset(letter for letter in map(chr, range(128)) if not WORD.match(letter))
_HUMP = regex(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ACCENT = regex("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
_UNSPACED_SCRIPTS = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x9FFF),  # Chinese and Japanese
    (0xAC00, 0xD7AF),  # Korean, whose particles join their word
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)
_STROKED = str.maketrans("øØłŁđĐħĦı", "oOlLdDhHi")
_ESCAPE = regex(r"\\[\\nrt]")
_ERROR_CODE = regex(r"(?<![0-9A-Za-z])[A-Z]{1,8}([0-9]{3,})(?![0-9A-Za-z])")
# These start at a fixed character and look behind it, because `re` scans for that many times faster.
_OPERATOR = regex(rb":(?<=(?i:file|kind):)[^\s\x1c-\x1f]")
_MAJOR_VERSION = regex(r"v(?<![0-9A-Za-z]v)([0-9]+)(?![0-9A-Za-z])")
_VERSION_AFTER_LETTER = regex(
    r"\.(?<=[0-9]\.)(?=[0-9])"
    r"(?:(?<=[A-Za-z]([0-9])\.)|(?<=[A-Za-z]([0-9]{2})\.)|(?<=[A-Za-z]([0-9]{3})\.)|(?<=[A-Za-z]([0-9]{4})\.))"
    r"([0-9A-Za-z.+-]+)"
)
_MAJOR_VERSION_BYTES = regex(_MAJOR_VERSION.pattern.encode())
_VERSION_AFTER_LETTER_BYTES = regex(_VERSION_AFTER_LETTER.pattern.encode())
_QUESTION_MARKS = regex(rb"\?\?*")
# A text's shape has "A" for each capital, "0" for each digit, "a" for any other part of a word, and spaces between
# words. In it, a pattern for the words that may have parts can start at a fixed character too.
_SHAPES = bytes(
    ord("A" if byte.isupper() else "0" if byte.isdigit() else "a" if byte.islower() or not byte.isascii() else " ")
    for byte in map(int.to_bytes, range(256))
)
_END_OF_WORD_WITH_PARTS = regex(rb"A(?:(?<=[a0]A)|Aaa|000)[^ ]*+")
_ASCII = bytes(range(128))
_MOST_LETTERS_REPLACED = 8
_FIRST_PICTURE = "\u2600"
_LONGEST_REMEMBERED_WORD = 100
_MOST_REMEMBERED_WORDS = 1 << 15


@functools.lru_cache(maxsize=1 << 14)
def folded_letter(letter: str) -> str:
    """Where a script has no spaces, each letter is a word, and a query for several is a phrase."""
    if letter.isascii():
        return letter
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", letter))).translate(_STROKED)
    parts = []
    for part in plain:
        category = unicodedata.category(part)
        is_letter = category[0] in "LMN"
        is_unspaced = any(first <= ord(part) <= last for first, last in _UNSPACED_SCRIPTS)
        if part.isascii():
            parts.append(part)
        elif is_unspaced if is_letter else category == "So" and part >= _FIRST_PICTURE:
            parts.append(f" {part} ")
        else:
            parts.append(part.casefold() if is_letter else " ")
    return "".join(parts)


def fold(text: str) -> str:
    """Without accents. ASCII letters keep their case, which shows where the words in camelCase start."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text)
    # Most such texts hold only a few signs, such as arrows, that are not ASCII.
    letters = set(text.encode(errors="ignore").translate(None, _ASCII).decode())
    if len(letters) <= _MOST_LETTERS_REPLACED:
        for letter in letters:
            if (folded := folded_letter(letter)).isascii():
                text = text.replace(letter, folded)
    return text if text.isascii() else fold_composed(text)[0]


def fold_composed(text: str) -> tuple[str, list[tuple[int, int]]]:
    """Folds a text that is in NFC. Also gives the start and end of each run in which a letter changed length."""
    pieces: list[str] = []
    resized, done = [], 0
    # Encoding turns all that is not ASCII into question marks, and so finds it several times faster than `re` does.
    for run in _QUESTION_MARKS.finditer(text.encode("ascii", "replace")):
        start, end = run.span()
        folded = "".join(letters := list(map(folded_letter, text[start:end])))
        if len(folded) != len(letters) or "" in letters:
            resized.append((start, end))
        pieces += text[done:start], folded
        done = end
    pieces.append(text[done:])
    return "".join(pieces), resized


def without_humps(folded: str) -> str:
    return _HUMP.sub(lambda hump: " " + hump[0], folded)  # `re` expands a template more slowly


def is_word_edge(folded: str, at: int) -> bool:
    if at in (0, len(folded)) or folded[at - 1] in _SEPARATOR_SET or folded[at] in _SEPARATOR_SET:
        return True
    return bool(_HUMP.match(folded, at))


def is_word_start(folded: str, at: int) -> bool:
    """The numbers in `v18`, `go1.22.3` and `TS2345` also start words."""
    if is_word_edge(folded, at) or _MAJOR_VERSION.match(folded, at - 1):
        return True
    if any(code.start(1) == at for code in _ERROR_CODE.finditer(folded, max(0, at - 8), at + 20)):
        return True
    version = _VERSION_AFTER_LETTER.search(folded, at, at + len("2026.1"))
    return version is not None and at in map(version.start, (1, 2, 3, 4))


def without_escapes(json_text: str) -> str:
    """In JSON, the `n` of an escaped line break is no part of the next word, but that of `C:\\\\new` is."""
    return _ESCAPE.sub(" ", json_text) if "\\" in json_text else json_text


def path_words(path: str) -> list[str]:
    """A word for each part of a path, so that `cart.py` is not found in `test_cart.py`."""
    parts = fold(path).lower().replace("\\", "/").split("/")
    return [_PATH_PART + part.encode().hex() for part in parts if part not in ("", ".")]


@functools.lru_cache(maxsize=64)
def kind_word(kind: str) -> str:
    return _KIND + kind.lower().encode().hex()


def texts_of(event: Event) -> list[str]:
    """All that is searched, the best place for a snippet first."""
    texts = []
    for name in _SEARCHED_FIELDS:
        if name in event and not (name == "summary" and _is_start_of(event[name], event.get("detail", ""))):
            texts.append(event[name])
    if facts := event.get("facts"):
        if "input" in facts:
            texts.append(without_escapes(facts["input"]))
        if "commit" in facts:
            texts.append(facts["commit"]["sha"])
        if "files" in facts:
            texts += [text for change in facts["files"] for text in (change["path"], change.get("diff", ""))]
        if "plan" in facts:
            texts += [step["text"] for step in facts["plan"]]
    if "extra" in event:
        texts += _leaves(event["extra"])
    return [without_terminal_codes(text) for text in texts]


def _parts_of(word: bytes) -> bytes:
    """The parts by which the word is also found."""
    text = word.decode()
    code = _ERROR_CODE.fullmatch(text)
    return (code[1] if code else without_humps(text) if _HUMP.search(text) else "").encode()


_word_parts = Remembered(_parts_of, longest=_LONGEST_REMEMBERED_WORD, most=_MOST_REMEMBERED_WORDS)  # names recur


def document(event: Event) -> bytes:
    """The event as the index takes it, in UTF-8.

    A camelCase word is there twice: whole in its place, and in parts at the end. The number of a version or an error
    code, as in `v20.11.1` and `TS2345`, is repeated there too.
    """
    text = _GAP.join({fold(one).encode(): None for one in texts_of(event)})
    pieces: list[bytes] = _MAJOR_VERSION_BYTES.findall(text)
    if ends := list(_END_OF_WORD_WITH_PARTS.finditer(shape := text.translate(_SHAPES))):
        words = {text[shape.rfind(b" ", 0, end.start()) + 1 : end.end()] for end in ends}
        pieces += filter(None, map(_word_parts.__getitem__, words))
    for *first_number, rest in _VERSION_AFTER_LETTER_BYTES.findall(text):
        pieces.append(b"%b.%b" % (b"".join(first_number), rest))
    if _OPERATOR.search(text):
        pieces.append(SPELLS_OPERATOR.encode())
    for path in _changed_paths(event):
        pieces.append(_joined_path_words(path))
    return b" ".join((text, kind_word(event["kind"]).encode(), _GAP.join(pieces)))  # the kind's word is a gap too


@functools.lru_cache(maxsize=256)
def _joined_path_words(path: str) -> bytes:
    return " ".join(path_words(path)).encode()


def _changed_paths(event: Event) -> list[str]:
    paths = [event["file"]] if event["kind"] == "edit" and "file" in event else []
    if "facts" in event and "files" in event["facts"] and event["kind"] != "wait":
        paths += [change["path"] for change in event["facts"]["files"]]
    return paths if paths and result_of(event) in TOOK_EFFECT else []


def _is_start_of(summary: str, detail: str) -> bool:
    """As most summaries are. They may end in half a word, which must not be found."""
    if not summary.endswith("…"):
        return summary == detail
    start = summary[:-1]
    return detail.startswith(start) or " ".join(detail[:1200].split(None, start.count(" ") + 1)).startswith(start)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif type(value) in (str, int, float):
        yield str(value)
