"""Looks for the triggers of all masking rules in one pass, with Hyperscan, which is several times faster.

Only a process with one busy thread may use it. Hyperscan's state serves one scan at a time, and each scan gives up the
interpreter's lock, which takes milliseconds to win back from a busy thread.
"""

import functools
import re
from typing import Any

import hyperscan

from board.model import masking, masking_rules
from board.model.masking_rules import NARROWER_TRIGGERS, RULES, Triggered

# Of all characters beyond ASCII, the rules read only these two as ASCII in the lower-cased text.
_KELVIN_SIGN, _DOTTED_I = "\u212a", "\u0130"


def use_in_this_process() -> None:
    """Compiles the triggers at once, so that every process that is forked from this one has them."""
    _triggers()
    masking.choose_rules_by(triggered)


def triggered(text: str) -> Triggered:
    """Like `masking_rules.triggered`, but leaves out more of the rules that cannot match."""
    if not text.isascii() and (_KELVIN_SIGN in text or _DOTTED_I in text):
        return masking_rules.triggered(text)
    data = text.encode("utf-8", "surrogatepass")
    numbers: list[int] = []
    _triggers().scan(data, _note, 0, numbers)
    found: Triggered = []
    lower = ""
    for number in numbers:
        trigger, source, on_lower, find = RULES[number]
        if on_lower and not lower:
            # The rules tell case apart only in ASCII, and bytes are lowered several times faster than other text.
            lower = data.lower().decode("utf-8", "surrogatepass")
        subject = lower if on_lower else text
        if trigger in subject:
            found.append((subject, source, find))
    return found


@functools.cache
def _triggers() -> hyperscan.Database:
    regexes = [NARROWER_TRIGGERS.get(trigger, re.escape(trigger)).encode() for trigger, *_ in RULES]
    flags = [hyperscan.HS_FLAG_SINGLEMATCH | hyperscan.HS_FLAG_CASELESS * on_lower for _, _, on_lower, _ in RULES]
    database = hyperscan.Database()
    database.compile(regexes, ids=list(range(len(RULES))), flags=flags)
    return database


def _note(number: int, _start: int, _end: int, _flags: int, numbers: Any) -> None:
    numbers.append(number)
