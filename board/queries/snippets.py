"""The part of an event that shows why it was found."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from board.model.event import Event
from board.model.words import SEPARATORS, fold, folded_letter, is_word_edge, texts_of
from board.queries.search_syntax import Phrase

_CHARS_BEFORE_MATCH = 60
_SNIPPET_CHARS = 220
_BETWEEN_WORDS = f"[{SEPARATORS}]*+"

MatchSpan = tuple[int, int]


class Snippet(NamedTuple):
    """An excerpt of an event, with the matches in it."""

    text: str
    marks: list[MatchSpan]
    """Where each match starts and ends, in code points."""

    def pieces(self) -> list[tuple[str, bool]]:
        """The text in pieces, each with whether it is a match."""
        edges = [0, *chain.from_iterable(self.marks), len(self.text)]
        return [(self.text[start:end], place % 2 == 1) for place, (start, end) in enumerate(pairwise(edges))]


class SnippetMaker:
    """Finds a search's phrases in an event, and cuts an excerpt around the first match."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self._patterns = [
            (re.compile(_BETWEEN_WORDS.join(map(re.escape, phrase.words))), phrase.is_prefix) for phrase in phrases
        ]

    def snippet(self, event: Event) -> Snippet:
        for text in texts_of(event):
            text = unicodedata.normalize("NFC", text)
            if first := self._marks(text, only_first=True):
                excerpt = _excerpt(text, *first[0])
                return Snippet(excerpt, self._marks(excerpt, only_first=False))
        return Snippet(event["summary"], [])

    def _marks(self, text: str, *, only_first: bool) -> list[MatchSpan]:
        folded = fold(text)
        marks: list[MatchSpan] = []
        for start, end in sorted(self._matches(folded, only_first)):
            if marks and start <= marks[-1][1]:
                marks[-1] = marks[-1][0], max(end, marks[-1][1])
            else:
                marks.append((start, end))
        if marks and folded != text:
            ends = list(accumulate(map(len, map(folded_letter, text))))
            return [(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in marks]
        return marks

    def _matches(self, folded: str, only_first: bool) -> Iterator[MatchSpan]:
        lowered = folded.lower()
        for pattern, is_prefix in self._patterns:
            for found in pattern.finditer(lowered):
                if is_word_edge(folded, found.start()) and (is_prefix or is_word_edge(folded, found.end())):
                    yield found.span()
                    if only_first:
                        break


def _excerpt(text: str, start: int, end: int) -> str:
    """The text around a match as one line, cut at spaces where possible."""
    left = max(0, start - _CHARS_BEFORE_MATCH)
    right = max(left + _SNIPPET_CHARS, min(end, start + 2 * _SNIPPET_CHARS))
    if left and (space := text.find(" ", left, start)) >= 0:
        left = space
    if right < len(text) and (space := text.rfind(" ", end, right)) >= 0:
        right = space
    return "…" * (left > 0) + " ".join(text[left:right].split()) + "…" * (right < len(text))
