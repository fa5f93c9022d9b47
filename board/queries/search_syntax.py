"""Parses a typed search. Only quoted words reach SQLite, so no search can be a syntax error."""

import re
from typing import NamedTuple

from board.model.words import WORD, fold, kind_word, path_words, without_humps

_MAX_QUERY_CHARS = 2000
_TERM = re.compile(r'(?:(?P<operator>(?i:file|kind)):(?=\S))?(?:["“”](?P<quoted>[^"“”]*)["“”]?\*?|(?P<bare>[^\s"“”]+))')


class Phrase(NamedTuple):
    """Words that must occur next to each other. With `is_prefix`, the last may be the start of a longer word."""

    words: tuple[str, ...]
    is_prefix: bool

    @property
    def expression(self) -> str:
        return f'"{" ".join(self.words)}"' + "*" * self.is_prefix


class SearchTerms(NamedTuple):
    """A parsed search."""

    expression: str
    """In FTS5's syntax. Empty if the search holds no word."""
    marked: list[Phrase]
    """The phrases to highlight in a snippet."""


def parse_query(typed: str, *, is_unfinished: bool = False) -> SearchTerms:
    """Every term must match. `is_unfinished` is for search as you type: the last word then matches as a prefix."""
    typed = typed[:_MAX_QUERY_CHARS]
    required: list[list[Phrase]] = []
    kinds: list[Phrase] = []
    marked: list[Phrase] = []
    for term in _TERM.finditer(typed):
        text, operator = term["quoted"] or term["bare"] or "", (term["operator"] or "").lower()
        is_prefix = term[0].endswith("*") or (is_unfinished and term.end() == len(typed) and term[0][-1] not in '"“”')
        if operator == "kind":
            kinds.append(Phrase((kind_word(text.rstrip("*")),), is_prefix))
            continue
        spellings = dict.fromkeys(tuple(WORD.findall(form.lower())) for form in (fold(text), without_humps(fold(text))))
        phrases = [Phrase(words, is_prefix) for words in spellings if words]
        marked += phrases
        if operator == "file":
            parts = path_words(text.rstrip("*"))
            phrases = [Phrase(tuple(parts), is_prefix)] if parts else []
        required.append(phrases)
    choices = (" OR ".join(phrase.expression for phrase in phrases) for phrases in (*required, kinds) if phrases)
    return SearchTerms(" AND ".join(dict.fromkeys(f"({choice})" for choice in choices)), marked)
