"""One line of `board doctor`'s report."""

from typing import Literal, NamedTuple

MOST_LISTED = 10


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    text: str
    mend: str | None = None


def first_few(problems: list[Finding], what: str) -> list[Finding]:
    """The first MOST_LISTED problems, and a count of the rest."""
    more = len(problems) - MOST_LISTED
    return problems[:MOST_LISTED] + [Finding("problem", f"There are {more:,} more {what}.")] * (more > 0)
