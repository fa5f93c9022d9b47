"""Shows a permission request as HTML in which nothing is left out or hidden."""

import difflib
import re
import unicodedata
from collections.abc import Iterator

from markupsafe import Markup, escape

from board.model.permission import Proposal
from board.web.pages import markup

_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
# Unicode counts these as letters, marks or symbols, but they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)
_MAX_LINES_COMPARED = 300
_LINE_CHARS = 100


def reveal_hidden(text: str, language: str = "text") -> Markup:
    """Shows the code point of each character that is invisible, looks like a space or changes the text's direction."""
    escaped = str(escape(text))
    revealed = _NOT_PLAIN_ASCII.sub(_code_point, escaped)
    return markup.code(text, language) if revealed == escaped and language != "text" else Markup(revealed)


def changed_lines(change: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Every line of both texts, as `same`, `removed` or `added`."""
    old, new = (text.split("\n") if text else [] for text in change)
    is_small = max(len(old), len(new)) <= _MAX_LINES_COMPARED
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes() if is_small else [("", 0, len(old), 0, len(new))]
    for step, old_from, old_to, new_from, new_to in steps:
        yield from (("same" if step == "equal" else "removed", line) for line in old[old_from:old_to])
        if step != "equal":
            yield from (("added", line) for line in new[new_from:new_to])


def screen_lines(shown: Proposal) -> int:
    """Roughly how many lines the request takes up on a wide screen."""
    texts = filter(None, (shown.command, *(shown.change or ()), *shown.fields.values()))
    return sum(1 + len(line) // _LINE_CHARS for text in texts for line in text.split("\n"))


def _code_point(found: re.Match[str]) -> str:
    is_hidden = unicodedata.category(found[0])[0] in "CZ" or _BLANK.match(found[0])
    return f'<mark class="code-point">U+{ord(found[0]):04X}</mark>' if is_hidden else found[0]
