"""The column `events.words`: an event's words in lower case, in order, with a space before and after each.

PostgreSQL's parser would split words otherwise than `model/words.py` does, and a tsvector drops positions in a long
text. So the text is indexed as a tsvector without either, which narrows a search, and LIKE then decides exactly.
"""

import re

from board.model.event import Event
from board.model.words import WORD, document
from board.queries.search_syntax import Phrase

_LONGEST_WORD = 500
"""In characters, of up to four bytes. A tsvector takes words of 2,046 bytes, and one MiB in all."""
_MOST_BYTES = 500_000

_LOWER_WORDS = bytes(code if WORD.match(chr(code)) else 32 for code in range(256)).lower()
_LONG_WORD = re.compile(f" ([^ ]{{{_LONGEST_WORD}}})[^ ]+")


def words_of(event: Event) -> bytes:
    words = document(event).translate(_LOWER_WORDS).split()
    text = b" %b " % b" ".join(words)
    if len(text) > _LONGEST_WORD and max(map(len, words)) > _LONGEST_WORD:
        text = _LONG_WORD.sub(r" \1", text.decode()).encode()
    if len(text) > _MOST_BYTES:  # the words for `kind:` and `file:` are at the end
        text = text[: text.rindex(b" ", 0, _MOST_BYTES // 2)] + text[text.index(b" ", -_MOST_BYTES // 2) :]
    return text


def tsquery_of(phrase: Phrase) -> str:
    """For `search_vector(…) @@ …::tsquery`. It finds the events that have the phrase's words anywhere."""
    return " & ".join(f"'{word[:_LONGEST_WORD]}'" for word in phrase.words) + ":*" * phrase.is_prefix


def pattern_of(phrase: Phrase) -> str:
    """For `words LIKE …`. It finds exactly the events that have the phrase."""
    return "% " + " ".join(word[:_LONGEST_WORD] for word in phrase.words) + ("%" if phrase.is_prefix else " %")
