"""Looks for the triggers of all masking rules in one pass, with Hyperscan, which is several times faster.

Only a process with one busy thread may use it. Hyperscan's state serves one scan at a time, and each scan gives up the
interpreter's lock, which takes milliseconds to win back from a busy thread.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from board.model import masking, masking_rules
from board.model.masking_rules import NARROWER_TRIGGERS, RULES, Triggered

# Of all characters beyond ASCII, the rules read only these two as ASCII in the lower-cased text.
_KELVIN_SIGN_OR_DOTTED_I = "\u212a|\u0130"
_ODD_CASE = len(RULES)
"""The number by which a scan reports one of those characters. Every other number is a position in `RULES`."""


def use_in_this_process() -> None:
    """Compiles the triggers at once, so that every process that is forked from this one has them.

    Where Hyperscan is not installed or cannot be loaded, maskers keep the standard library's search.
    """
    with contextlib.suppress(Exception):
        masking.choose_rules_by(compiled())


def compiled() -> Callable[[str], Triggered]:
    """A function like `masking_rules.triggered`, which leaves out more of the rules that cannot match."""
    import hyperscan

    regexes = [NARROWER_TRIGGERS.get(trigger, re.escape(trigger)) for trigger, *_ in RULES]
    flags = [hyperscan.HS_FLAG_CASELESS * on_lower for _, _, on_lower, _ in RULES]
    database = hyperscan.Database()
    database.compile(
        [regex.encode() for regex in (*regexes, _KELVIN_SIGN_OR_DOTTED_I)],
        ids=list(range(_ODD_CASE + 1)),
        flags=[flag | hyperscan.HS_FLAG_SINGLEMATCH for flag in (*flags, 0)],
    )
    scan = database.scan

    def triggered(text: str) -> Triggered:
        try:
            data = text.encode()
        except UnicodeEncodeError:
            return masking_rules.triggered(text)
        numbers: list[int] = []
        scan(data, _note, 0, numbers)
        return _rules_of(numbers, text, data) if numbers else []

    return triggered


def _rules_of(numbers: list[int], text: str, data: bytes) -> Triggered:
    if _ODD_CASE in numbers:
        return masking_rules.triggered(text)
    found: Triggered = []
    lower = ""
    for number in numbers:
        trigger, source, on_lower, find = RULES[number]
        if on_lower and not lower:
            # The rules tell case apart only in ASCII, and bytes are lowered several times faster than other text.
            lower = data.lower().decode()
        subject = lower if on_lower else text
        if trigger in subject:
            found.append((subject, source, find))
    return found


def _note(number: int, _start: int, _end: int, _flags: int, numbers: Any) -> None:
    numbers.append(number)
