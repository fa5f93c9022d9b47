"""Reads what a person typed. Only words reach SQLite, each in quotes, so no query is a syntax error."""

import re
from typing import NamedTuple

from board.model.words import WORD, fold, kind_word, path_words, without_humps

_LONGEST = 2000
_TERM = re.compile(r'(?:(?P<operator>(?i:file|kind)):(?=\S))?(?:["“”](?P<quoted>[^"“”]*)["“”]?\*?|(?P<bare>[^\s"“”]+))')


class Phrase(NamedTuple):
    words: tuple[str, ...]
    is_prefix: bool

    @property
    def expression(self) -> str:
        return f'"{" ".join(self.words)}"' + "*" * self.is_prefix


class Query(NamedTuple):
    expression: str
    """For FTS5. Empty if nothing typed is a word."""
    marked: list[Phrase]
    """What to mark in a snippet."""


def parse_query(typed: str, *, is_unfinished: bool = False) -> Query:
    """Every term must match. While it `is_unfinished`, the last word may be only the start of one."""
    typed = typed[:_LONGEST]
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
    return Query(" AND ".join(dict.fromkeys(f"({choice})" for choice in choices)), marked)
