"""The values that the shell offers for an argument or an option. Each function is a `shell_complete` callback of click.

Every command imports this module, so each callback imports what it needs only when the user presses Tab.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

Suggester = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_LATEST_SESSIONS = 200
_TIMEOUT_SECONDS = 0.5
# bash puts a suggestion on the command line unquoted, so a sender's text is offered only if it needs no quotes.
_PLAIN_WORD = re.compile(r"\w[\w.@+/-]*")


def _fixed(load: Callable[[], Sequence[str]]) -> Suggester:
    """For an option whose value the daemon checks, so that the option is no `click.Choice`."""
    return lambda _context, _parameter, start: [CompletionItem(word) for word in load() if word.startswith(start)]


@_fixed
def statuses() -> Sequence[str]:
    from board.model.status import STATUSES

    return STATUSES


@_fixed
def outcomes() -> Sequence[str]:
    from board.model.outcome import OUTCOMES

    return OUTCOMES


@_fixed
def kinds() -> Sequence[str]:
    from board.model.event_codes import KINDS

    return KINDS


@_fixed
def usage_groupings() -> Sequence[str]:
    from board.queries.interface import GROUPINGS

    return GROUPINGS


@_fixed
def report_groupings() -> Sequence[str]:
    from board.queries.interface import REPORT_GROUPINGS

    return REPORT_GROUPINGS


def sessions(context: click.Context, _parameter: click.Parameter, start: str) -> list[CompletionItem]:
    from board.cli.terminal import plain_line

    return [
        CompletionItem(row["id"], help=plain_line(f"{row.get('label')}  {row.get('title') or ''}")[:70])
        for row in _latest_rows(context)
        if _can_offer(row.get("id"), start)
    ]


def from_rows(field: str, *always: str) -> Suggester:
    """Offers the words in `always`, and the values that the latest sessions have in this field of their rows."""

    def suggest(context: click.Context, _parameter: click.Parameter, start: str) -> list[CompletionItem]:
        values: list[object] = [*always]
        for row in _latest_rows(context):
            value = row.get(field)
            values += value if isinstance(value, list) else [value]
        return [CompletionItem(word) for word in sorted({str(value) for value in values if _can_offer(value, start)})]

    return suggest


def _can_offer(value: object, start: str) -> bool:
    return isinstance(value, str) and value.startswith(start) and _PLAIN_WORD.fullmatch(value) is not None


def _latest_rows(context: click.Context) -> list[dict[str, Any]]:
    """Gives no rows unless a daemon answers at once. Reading the home's files instead could take seconds."""
    from board.cli.api import Api
    from board.cli.locating import board_url, is_address_chosen
    from board.system.lock import running_url

    home = context.params.get("home")
    try:
        if home is None or not (is_address_chosen() or running_url(home)):
            return []
        api = Api(board_url(home), home)
        api.timeout = _TIMEOUT_SECONDS
        return [dict(row) for row in api.get("/api/sessions", limit=_LATEST_SESSIONS)["sessions"]]
    except (click.ClickException, OSError, LookupError, TypeError, ValueError):  # the last three: it is not a board
        return []
