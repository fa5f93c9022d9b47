"""A permission request as the owner is shown it. A request that cannot be shown whole cannot be allowed."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from board.model.cleaning import fit
from board.model.jsontext import MAX_DEPTH, cut_deep, is_too_deep
from board.model.masking import Masker
from board.model.text import one_line

MASKED = "part of it looks like a secret, and is masked here"
CUT = "it is too long or not plain text, and is not shown whole here"

_MOST_FIELDS = 40


class Proposal(NamedTuple):
    """The tool call that an agent asks permission for. `fields` holds every input but the command and the change."""

    tool: str
    fields: Mapping[str, Any]
    command: str | None = None
    change: tuple[str, str] | None = None
    """A text before and after."""
    folder: str = ""
    """The folder in which the call would run."""


class Question(NamedTuple):
    """A permission request that waits for the owner's answer."""

    id: str
    session: str
    wait: str
    """The id of its `wait` event."""
    since: float
    summary: str
    shown: Proposal
    """Masked and cut, with every field's value as text."""
    withheld: str | None
    """Why the request cannot be allowed from the board, or None if it can."""


def as_shown(proposal: Proposal, masker: Masker) -> tuple[Proposal, str | None]:
    """Masks and cuts a proposal for display. Also returns MASKED or CUT if that hid anything, and otherwise None."""
    faults: set[str] = set()

    def fitted(value: Any, name: str = "") -> str:
        value = cut_deep(value, MAX_DEPTH)
        [masked] = masker.value({name: value}).values()
        text = masked if type(masked) is str else json.dumps(masked, ensure_ascii=False, indent=1)
        shown = fit(text, masker)
        if masked != value:
            faults.add(MASKED)
        # U+FFFD stands where the payload had bytes that are no text.
        elif shown != text or "\ufffd" in text:
            faults.add(CUT)
        return shown

    named = list(proposal.fields.items())[:_MOST_FIELDS]
    fields = {one_line(fitted(name)): fitted(value, name) for name, value in named}
    if fields.keys() != proposal.fields.keys() or is_too_deep(dict(named)):
        faults.add(CUT)
    command = None if proposal.command is None else fitted(proposal.command)
    change = proposal.change and (fitted(proposal.change[0]), fitted(proposal.change[1]))
    shown = Proposal(fitted(proposal.tool), fields, command, change, fitted(proposal.folder))
    return shown, MASKED if MASKED in faults else CUT if faults else None
