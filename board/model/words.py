"""What counts as a word. Events and queries are folded alike, and SQLite then only splits at ASCII punctuation."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any, Final

from board.model.event import Event
from board.model.event_codes import TOOK_EFFECT, result_of
from board.model.text import without_terminal_codes

# Private-use characters fold to a space, so no text or query can spell these.
_GAP = " \ue000 "
_PATH_PART = "\ue001"
_KIND = "\ue002"
SPELLS_OPERATOR = "\ue003"
"""The word of an event whose own text holds something like `file:../lib`, which a search would take for an operator."""

_SEARCHED_FIELDS: Final = ("cmd", "detail", "diff", "summary", "file", "tool", "title")

SEPARATORS = r"\x00-/:-@\[-`{-\x7f"  # spelled this way round, since a range over all of Unicode is slow to compile
WORD = re.compile(f"[^{SEPARATORS}]+")
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ASCII_WORDS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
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
_ESCAPE = re.compile(r"\\[\\nrt]")
_ERROR_CODE = re.compile(r"(?<![0-9A-Za-z])[A-Z]{1,8}([0-9]{3,})(?![0-9A-Za-z])")
# These start at a fixed character and look behind it, because `re` scans for that many times faster.
_OPERATOR = re.compile(r":(?<=(?i:file|kind):)\S")
_MAJOR_VERSION = re.compile(r"v(?<![0-9A-Za-z]v)([0-9]+)(?![0-9A-Za-z])")
_VERSION_AFTER_LETTER = re.compile(
    r"\.(?<=[0-9]\.)(?=[0-9])"
    r"(?:(?<=[A-Za-z]([0-9])\.)|(?<=[A-Za-z]([0-9]{2})\.)|(?<=[A-Za-z]([0-9]{3})\.)|(?<=[A-Za-z]([0-9]{4})\.))"
    r"([0-9A-Za-z.+-]+)"
)
_QUESTION_MARKS = re.compile(rb"\?\?*")
# A text's shape has "A" for each capital, "0" for each digit, and "a" for any other part of a word.
_SHAPES = bytes(
    ord(" " if code == 32 else "A" if bytes([code]).isupper() else "0" if bytes([code]).isdigit() else "a")
    for code in _ASCII_WORDS
)
_MAY_HAVE_PARTS = re.compile(rb"A(?:(?<=[a0]A)|Aaa|000)")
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
    return text if text.isascii() else fold_composed(unicodedata.normalize("NFC", text))[0]


def fold_composed(text: str) -> tuple[str, list[tuple[int, int]]]:
    """Folds a text that is in NFC. Also gives the start and end of each run of letters that may have changed."""
    # Encoding turns every other letter into a question mark, and so finds them several times faster than `re` does.
    runs = [run.span() for run in _QUESTION_MARKS.finditer(text.encode("ascii", "replace"))]
    pieces, done = [], 0
    for start, end in runs:
        pieces.append(text[done:start])
        pieces += map(folded_letter, text[start:end])
        done = end
    pieces.append(text[done:])
    return "".join(pieces), runs


def without_humps(folded: str) -> str:
    return _HUMP.sub(r" \g<0>", folded)


def is_word_edge(folded: str, at: int) -> bool:
    return not (at and WORD.match(folded[at - 1]) and WORD.match(folded[at : at + 1])) or bool(_HUMP.match(folded, at))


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
    return _ESCAPE.sub(" ", json_text)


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
        for change in facts.get("files", ()):
            texts += [change["path"], change.get("diff", "")]
        texts += [step["text"] for step in facts.get("plan", ())]
    if "extra" in event:
        texts += _leaves(event["extra"])
    return list(map(without_terminal_codes, texts))


class _WordParts(dict[bytes, str]):
    """For each word, the parts by which it is also found. It remembers short words, since names in code recur."""

    def __missing__(self, word: bytes) -> str:
        text = word.decode()
        parts = without_humps(text) if _HUMP.search(text) else ""
        if code := _ERROR_CODE.fullmatch(text):
            parts = code[1]
        if len(word) <= _LONGEST_REMEMBERED_WORD:
            if len(self) >= _MOST_REMEMBERED_WORDS:
                self.clear()
            self[word] = parts
        return parts


_word_parts = _WordParts()


def document(event: Event) -> str:
    """The event as the index takes it.

    A camelCase word is there twice: whole in its place, and in parts at the end. The number of a version or an error
    code, as in `v20.11.1` and `TS2345`, is repeated there too.
    """
    text = _GAP.join(dict.fromkeys(map(fold, texts_of(event))))
    pieces: list[str] = _MAJOR_VERSION.findall(text)
    data = text.encode()
    if first := _MAY_HAVE_PARTS.search(shape := data.translate(_SHAPES)):
        words = data[shape.rfind(b" ", 0, first.start()) + 1 :].translate(_ASCII_WORDS).split()
        pieces += filter(None, map(_word_parts.__getitem__, set(filterfalse(bytes.islower, words))))
    for *first_number, rest in _VERSION_AFTER_LETTER.findall(text):
        pieces.append(f"{''.join(first_number)}.{rest}")
    if _OPERATOR.search(text):
        pieces.append(SPELLS_OPERATOR)
    for path in _changed_paths(event):
        pieces.append(" ".join(path_words(path)))
    return f"{text} {kind_word(event['kind'])} {_GAP.join(pieces)}"  # the kind's word is a gap too


def _changed_paths(event: Event) -> list[str]:
    paths = [event["file"]] if event["kind"] == "edit" and "file" in event else []
    if "facts" in event and "files" in event["facts"] and event["kind"] != "wait":
        paths += [change["path"] for change in event["facts"]["files"]]
    return paths if paths and result_of(event) in TOOK_EFFECT else []


def _is_start_of(summary: str, detail: str) -> bool:
    """As most summaries are. They may end in half a word, which must not be found."""
    if not summary.endswith("…"):
        return summary == detail
    return detail.startswith(summary[:-1]) or " ".join(detail[:1200].split()).startswith(summary[:-1])


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif type(value) in (str, int, float):
        yield str(value)
