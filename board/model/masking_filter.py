"""Looks for the triggers of all masking rules in one pass, with Hyperscan, which is several times faster.

Only a process with one busy thread may use it. Hyperscan's state serves one scan at a time, and each scan gives up the
interpreter's lock, which takes milliseconds to win back from a busy thread.
"""

import functools
import re
from typing import Any

import hyperscan

from board.model import masking, masking_rules
from board.model.masking_rules import NARROWER_TRIGGERS, RULES, Triggered, lowered

_KELVIN_SIGN = "\u212a"  # the only character beyond ASCII whose lower case is an ASCII letter


def use_in_this_process() -> None:
    """Compiles the triggers at once, so that every process that is forked from this one has them."""
    _triggers()
    masking.choose_rules_by(triggered)


def triggered(text: str) -> Triggered:
    """Like `masking_rules.triggered`, but leaves out more of the rules that cannot match."""
    if _KELVIN_SIGN in text:
        return masking_rules.triggered(text)
    numbers: list[int] = []
    _triggers().scan(text.encode("utf-8", "surrogatepass"), _note, 0, numbers)
    found: Triggered = []
    lower = ""
    for number in numbers:
        trigger, source, on_lower, find = RULES[number]
        subject = (lower := lower or lowered(text)) if on_lower else text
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
