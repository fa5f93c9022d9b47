"""`board search`."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.cli import terminal
from board.cli.locating import board_or_files
from board.cli.options import filter_options, home_option, json_option
from board.cli.terminal import plain_line
from board.model.text import plain
from board.queries.snippets import Snippet
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.replies import SearchReply


@click.command()
@click.argument("words", nargs=-1, required=True)
@filter_options
@click.option("-n", "--limit", type=click.IntRange(1), default=30, show_default=True, help="At most this many.")
@json_option
@home_option
def search(home: Home, words: tuple[str, ...], limit: int, as_json: bool, **filters: object) -> None:
    """Find events that hold all the WORDS, newest first.

    \b
    '"cart total"'     a phrase
    'migr*'            the start of a word
    file:src/cart.py   the edits of a file
    kind:prompt        only events of this kind
    """
    typed = " ".join(words)
    with board_or_files(home) as api:
        results: SearchReply = api.get("/api/search", q=typed, limit=limit, **filters)
        while results["next"] and (wanted := limit - len(results["hits"])):
            more: SearchReply = api.get("/api/search", q=typed, limit=wanted, cursor=results["next"], **filters)
            results = more | {"hits": results["hits"] + more["hits"]}
    if as_json:
        return terminal.echo_json(results)
    shown = None
    for hit in results["hits"]:
        if hit["session"] != shown:
            about = "  ".join(plain_line(text) for text in (hit["label"], hit["project"], hit["title"]) if text)
            click.echo("\n" * bool(shown) + f"{click.style(plain_line(hit['session']), bold=True)}  {about[:100]}")
            shown = hit["session"]
        when = click.style(f"{datetime.fromtimestamp(hit['ts']):%Y-%m-%d %H:%M}", dim=True)
        click.echo(f"  {when}  {plain_line(hit['kind']):8} {_marked(Snippet(hit['snippet'], hit['marks']))}")
    if not results["hits"]:
        click.echo("Nothing matches.")
    if results["next"]:
        click.echo("\nThere are older matches; --limit shows more.")
    if not results["caughtUp"]:
        click.echo("The board is still importing or indexing, so some matches may be missing.", err=True)
    return None


def _marked(snippet: Snippet) -> str:
    pieces = ((plain(piece), is_match) for piece, is_match in snippet.pieces())
    return "".join(click.style(piece, fg="yellow", bold=True) if is_match else piece for piece, is_match in pieces)
