"""Parses a typed search. Only quoted words reach a database, so no search can be a syntax error."""

import re
from collections.abc import Callable
from typing import NamedTuple

from board.model.event_codes import KINDS
from board.model.fields import COMMIT_HASH
from board.model.regexes import regex
from board.model.text import without_terminal_codes
from board.model.words import (
    SPELLS_OPERATOR,
    WORD,
    fold,
    kind_word,
    path_words,
    without_escapes,
    without_humps,
)

MAX_QUERY_CHARS = 2000
_MOST_HASHES = 8
# `file://` starts a URL. A quote that is never closed is punctuation, except around an operator's value.
_TERM = regex(
    r"""(?:(?<!["“”])(?P<operator>(?i:file|kind)):(?!//)(?=\S))?
        (?:["“”](?P<quoted>[^"“”]*)(?:["“”]\*?|(?(operator)$|(?!)))|(?P<bare>[^\s"“”]+))""",
    re.VERBOSE,
)
_RELATIVE_PATH = regex(r"(?:\./)?(?!\.\.)[^/:][^:]*")


class Phrase(NamedTuple):
    """Words that must occur next to each other. With `is_prefix`, the last may be the start of a longer word."""

    words: tuple[str, ...]
    is_prefix: bool


Reading = tuple[Phrase, ...]
"""One way to read a term: phrases that must all occur."""


class SearchTerms(NamedTuple):
    """A parsed search."""

    required: list[tuple[Reading, ...]]
    """For each term its readings, of which one must match. Empty if the search holds no word."""
    texts: list[list[Phrase]]
    """The terms that are not operators, in order. Each has one or more spellings, of which one must occur."""
    paths: list[Phrase]
    """What a snippet highlights for `file:`."""
    has_operator: bool

    @property
    def expression(self) -> str:
        """In FTS5's syntax."""
        return self.spelled(lambda phrase: f'"{" ".join(phrase.words)}"' + "*" * phrase.is_prefix)

    def spelled(self, spell: Callable[[Phrase], str], both: str = " AND ", either: str = " OR ") -> str:
        """In a syntax in which `both` binds more tightly than `either`."""
        terms = (either.join(both.join(map(spell, reading)) for reading in term) for term in self.required)
        return both.join(f"({term})" for term in terms)

    @property
    def commit_hashes(self) -> dict[str, Phrase]:
        """The first few terms that could be a commit's hash."""
        words = (spellings[0] for spellings in self.texts if len(spellings[0].words) == 1)
        hashes = [phrase for phrase in words if COMMIT_HASH.fullmatch(phrase.words[0])]
        return {phrase.words[0]: phrase for phrase in hashes[:_MOST_HASHES]}

    def with_hash(self, typed: Phrase, sha: str) -> "SearchTerms":
        """In place of the typed term, finds this hash and every longer form of it."""
        phrase = Phrase((sha,), is_prefix=True)
        return self._replace(
            required=[((phrase,),) if term[0] == (typed,) else term for term in self.required],
            texts=[[phrase] if spellings[0] == typed else spellings for spellings in self.texts],
        )


class _Term(NamedTuple):
    operator: str
    """`file`, `kind`, or empty for plain text."""
    text: str
    is_prefix: bool


def parse_query(typed: str, *, is_unfinished: bool = False) -> SearchTerms:
    """Every term must match. `is_unfinished` is for search as you type: the last word then matches as a prefix."""
    is_cut = len(typed) >= MAX_QUERY_CHARS  # perhaps in the middle of a word
    terms = _split(without_terminal_codes(typed[:MAX_QUERY_CHARS]), is_unfinished or is_cut)
    texts = [phrases for term in terms if not term.operator and (phrases := _spellings(term.text, term.is_prefix))]
    required: list[list[Reading]] = [[(phrase,) for phrase in spellings] for spellings in texts]
    kinds: list[Reading] = []
    paths: list[Phrase] = []
    for term in terms:
        if term.operator == "kind":
            kinds += _readings(term, [kind_word(term.text)], is_among_words=bool(texts))
        elif term.operator == "file":
            required.append(_readings(term, path_words(term.text), is_among_words=bool(texts)))
            paths += _spellings(term.text, term.is_prefix)
    distinct = list(dict.fromkeys(tuple(readings) for readings in (*required, kinds) if readings))
    return SearchTerms(distinct, texts, paths, any(term.operator for term in terms))


def _split(typed: str, is_unfinished: bool) -> list[_Term]:
    terms = []
    for term in _TERM.finditer(typed):
        is_open = is_unfinished and term.end() == len(typed) and term[0][-1] not in '"“”'
        # The board itself shortens a long line with "…", and people copy such lines.
        is_prefix = is_open or term[0].endswith(("*", "…"))
        text = (term["quoted"] or term["bare"] or "").rstrip("*…")
        terms.append(_Term((term["operator"] or "").lower(), text, is_prefix))
    return terms


def _spellings(text: str, is_prefix: bool) -> list[Phrase]:
    folded = fold(text)
    forms = (folded, without_humps(folded), without_escapes(folded))
    spellings = dict.fromkeys(tuple(WORD.findall(form.lower())) for form in forms)
    return [Phrase(words, is_prefix) for words in spellings if words]


def _readings(term: _Term, words: list[str], *, is_among_words: bool) -> list[Reading]:
    """An operator that may be a part of pasted text, as in `file:../lib` or `kind:Pod`, also finds that very text."""
    if not words:
        return []
    readings: list[Reading] = [(Phrase(tuple(words), term.is_prefix),)]
    is_usual = term.text.lower() in KINDS if term.operator == "kind" else _RELATIVE_PATH.fullmatch(term.text)
    if is_among_words or not is_usual:
        as_text = _spellings(f"{term.operator}:{term.text}", term.is_prefix)[0]
        readings.append((Phrase((SPELLS_OPERATOR,), is_prefix=False), as_text))
    return readings
