"""What is to be allowed, as HTML that leaves out and hides nothing."""

import difflib
import re
import unicodedata
from collections.abc import Iterator

from markupsafe import Markup, escape

from board.model.permission import Proposal
from board.web.pages import markup

_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
# Letters and marks by their category, but they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)
_MOST_LINES_COMPARED = 300
_LINE_CHARS = 100


def verbatim(text: str, language: str = "text") -> Markup:
    """Each character that is invisible, poses as a space or turns the direction is shown as its code."""
    escaped = str(escape(text))
    spelled = _NOT_PLAIN_ASCII.sub(_spell, escaped)
    return markup.code(text, language) if spelled == escaped and language != "text" else Markup(spelled)


def changed_lines(change: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Every line of both texts, as `same`, `removed` or `added`."""
    old, new = (text.split("\n") if text else [] for text in change)
    is_small = max(len(old), len(new)) <= _MOST_LINES_COMPARED
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes() if is_small else [("", 0, len(old), 0, len(new))]
    for step, old_from, old_to, new_from, new_to in steps:
        yield from (("same" if step == "equal" else "removed", line) for line in old[old_from:old_to])
        if step != "equal":
            yield from (("added", line) for line in new[new_from:new_to])


def lines_to_read(shown: Proposal) -> int:
    """About how many it takes on a wide screen."""
    texts = filter(None, (shown.command, *(shown.change or ()), *shown.fields.values()))
    return sum(1 + len(line) // _LINE_CHARS for text in texts for line in text.split("\n"))


def _spell(found: re.Match[str]) -> str:
    is_unseen = unicodedata.category(found[0])[0] in "CZ" or _BLANK.match(found[0])
    return f'<mark class="spelled">U+{ord(found[0]):04X}</mark>' if is_unseen else found[0]
