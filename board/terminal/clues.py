"""Recognises a session by its own words on a screen, for an agent that does not say which terminal shows it."""

import re

from board.store.log import SessionLog

_CLUE_CHARS = 40
_SHORTEST_WITHIN_A_LINE = 12
_NOT_LETTERS = re.compile(r"[\W_]+")


def clues_of(log: SessionLog) -> set[str]:
    """The start of the last prompt, the end of the last answer, and the start of the last request."""
    state, clues = log.summary.state, set()
    entries = [entry for entry in (state.last_prompt, state.answer, state.wait) if entry]
    for event in log.read([entry.seq for entry in entries]):
        text = event.get("cmd") or event.get("detail") or event["summary"]
        letters = _letters(text)
        clues.add(letters[:_CLUE_CHARS] if event["kind"] in ("prompt", "wait") else letters[-_CLUE_CHARS:])
    return clues - {""}


def shows_any(screen: str, clues: set[str]) -> bool:
    """A short clue, such as "yes", counts only as a line of its own."""
    lines = [_letters(line) for line in screen.splitlines()]
    whole = "".join(lines)
    return any(clue in (whole if len(clue) >= _SHORTEST_WITHIN_A_LINE else lines) for clue in clues)


def _letters(text: str) -> str:
    """Without the spaces and marks that wrapping, frames and Markdown add or take away."""
    return _NOT_LETTERS.sub("", text)
