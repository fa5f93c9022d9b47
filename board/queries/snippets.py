"""The part of an event that shows why it was found."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from board.model.event import Event
from board.model.text import without_terminal_codes
from board.model.words import SEPARATORS, fold_composed, folded_letter, is_word_edge, is_word_start, texts_of
from board.queries.search_syntax import Phrase, SearchTerms

_CHARS_BEFORE_MATCH = 60
_SNIPPET_CHARS = 220
_HEAD_CHARS = 2500
_MOST_WORDS_IN_A_ROW = 60
_BETWEEN_WORDS = f"[{SEPARATORS}]*+"

MatchSpan = tuple[int, int]


class Snippet(NamedTuple):
    """An excerpt of an event, with the matches in it."""

    text: str
    marks: list[MatchSpan]
    """Where each match starts and ends, in code points."""
    match: str = ""
    """The match that the excerpt was cut around, as the event spells it. The session's page scrolls to it."""

    def pieces(self) -> list[tuple[str, bool]]:
        """The text in pieces, each with whether it is a match."""
        edges = [0, *chain.from_iterable(self.marks), len(self.text)]
        return [(self.text[start:end], place % 2 == 1) for place, (start, end) in enumerate(pairwise(edges))]


class _Folded:
    """A text in the forms that matching needs."""

    __slots__ = ("folded", "lowered", "resized", "text")

    def __init__(self, text: str) -> None:
        self.resized: list[tuple[int, int]] = []
        self.text = self.folded = text
        if not text.isascii():
            self.text = unicodedata.normalize("NFC", text)
            self.folded, self.resized = fold_composed(self.text)
        # Folding has lowered all other letters, and `str.lower` is slow on a text that has any.
        self.lowered = self.folded.lower() if self.folded.isascii() else self.folded.encode().lower().decode()

    def place_of(self, at: int) -> int:
        """Where the letter is in `text` that gave the character `folded[at]`."""
        shift = 0
        for start, end in self.resized:
            for place in range(start, end):
                if at < place + shift:
                    return at - shift
                shift += len(folded_letter(self.text[place])) - 1
                if at <= place + shift:
                    return place
        return at - shift


class SnippetMaker:
    """Finds a search's phrases in an event, and cuts an excerpt around the match that says the most."""

    def __init__(self, terms: SearchTerms) -> None:
        self._terms = terms
        texts = sorted(chain.from_iterable(terms.texts), key=lambda phrase: -sum(map(len, phrase.words)))
        self._marked = [*texts, *terms.paths]
        # A pasted line is best shown where it stands whole, and not at the first "at" or "error" of a long output.
        self._best_first = [*_as_one_phrase(terms.texts), *self._marked]
        self._patterns = {
            phrase: re.compile(_BETWEEN_WORDS.join(map(re.escape, phrase.words))) for phrase in self._best_first
        }

    def snippet(self, event: Event) -> Snippet:
        texts: list[tuple[str, dict[int, _Folded]]] = [(text, {}) for text in texts_of(event)]
        for phrase in self._best_first:
            for text, folded in texts:
                if found := self._first_match(phrase, text, folded):
                    # `file:` is about the whole of an edit, unless the edit has several files.
                    has_place = phrase not in self._terms.paths or "files" in event.get("facts", ())
                    return self._cut_around(*found, has_place)
        return Snippet(without_terminal_codes(event["summary"]), [])

    def of_title(self, title: str) -> Snippet | None:
        """None unless the title holds all that the search asks for."""
        if self._terms.has_operator:
            return None
        folded = _Folded(without_terminal_codes(title))
        for spellings in self._terms.texts:
            if not any(any(self._matches(phrase, folded)) for phrase in spellings):
                return None
        return Snippet(folded.text, self._marks(folded.text))

    def _first_match(self, phrase: Phrase, text: str, folded: dict[int, _Folded]) -> tuple[str, int, int] | None:
        """The text in NFC, or enough of its start, and the match in it.

        The head of a long text is tried first. `folded` keeps what was folded for the next phrase, by its length.
        """
        for length in (_HEAD_CHARS, len(text)) if len(text) > 2 * _HEAD_CHARS else (len(text),):
            if length not in folded:
                folded[length] = _Folded(text[:length])
            for start, end in self._matches(phrase, part := folded[length]):
                if length == len(text) or end + 2 * _SNIPPET_CHARS < len(part.text):
                    return part.text, start, end
                break
        return None

    def _cut_around(self, text: str, start: int, end: int, has_place: bool) -> Snippet:
        left, right = _excerpt(text, start, end)
        line, opening = " ".join(text[left:right].split()), "…" * (left > 0)
        marks = self._marks(line, len(opening))
        return Snippet(opening + line + "…" * (right < len(text)), marks, text[start:end] if has_place else "")

    def _marks(self, text: str, offset: int = 0) -> list[MatchSpan]:
        folded = _Folded(text)
        marks: list[MatchSpan] = []
        spans = [(offset + start, offset + end) for one in self._marked for start, end in self._matches(one, folded)]
        for start, end in sorted(spans):
            if marks and start <= marks[-1][1]:
                marks[-1] = marks[-1][0], max(end, marks[-1][1])
            else:
                marks.append((start, end))
        return marks

    def _matches(self, phrase: Phrase, text: _Folded) -> Iterator[MatchSpan]:
        for found in self._patterns[phrase].finditer(text.lowered):
            start, end = found.span()
            if is_word_start(text.folded, start) and (phrase.is_prefix or is_word_edge(text.folded, end)):
                yield (text.place_of(start), text.place_of(end - 1) + 1) if text.resized else (start, end)


def _as_one_phrase(terms: list[list[Phrase]]) -> list[Phrase]:
    if len(terms) < 2:
        return []
    words = tuple(word for spellings in terms for word in spellings[0].words)
    return [Phrase(words[:_MOST_WORDS_IN_A_ROW], terms[-1][0].is_prefix)]


def _excerpt(text: str, start: int, end: int) -> tuple[int, int]:
    """Where the text around a match is cut: at spaces, if possible."""
    left = max(0, start - _CHARS_BEFORE_MATCH)
    right = max(left + _SNIPPET_CHARS, min(end, start + 2 * _SNIPPET_CHARS))
    if left and (space := text.find(" ", left, start)) >= 0:
        left = space
    if right < len(text) and (space := text.rfind(" ", end, right)) >= 0:
        right = space
    return left, right
