"""`board search`."""

import re
from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.cli import terminal
from board.cli.locating import board_or_files
from board.cli.options import filter_options, home_option, json_option
from board.cli.terminal import plain_line
from board.model.text import plain
from board.queries.search_syntax import MAX_QUERY_CHARS
from board.queries.snippets import Snippet
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.replies import SearchReply


class _TextCommand(click.Command):
    """Takes `--no-verify` or `-Wunused` for words, where click would refuse the one and find `-n` in the other."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: one for one in self.get_params(ctx) if isinstance(one, click.Option) for name in one.opts}
        named: list[str] = []
        words: list[str] = []
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                words += rest
            elif arg in options and not options[arg].is_flag:
                if (value := next(rest, None)) is None:
                    if ctx.resilient_parsing:  # the shell is completing this option's value
                        break
                    raise click.BadOptionUsage(arg, f"Option {arg!r} requires an argument.", ctx)
                named += [arg, value]
            elif arg in options or re.fullmatch(r"-n\d+", arg) or (arg[:2] == "--" and arg.split("=")[0] in options):
                named.append(arg)
            else:
                words.append(arg)
        return super().parse_args(ctx, [*named, "--", *words])


@click.command(cls=_TextCommand)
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

    Any other word that starts with a dash is searched for, and so is everything after --.
    """
    typed = " ".join(words)[:MAX_QUERY_CHARS]
    with board_or_files(home) as api:
        results: SearchReply = api.get("/api/search", q=typed, limit=limit, **filters)
        while results["next"] and (wanted := limit - len(results["hits"])):
            more: SearchReply = api.get("/api/search", q=typed, limit=wanted, cursor=results["next"], **filters)
            results = more | {"hits": results["hits"] + more["hits"]}
    if not results["hits"] and (dashed := [word for word in words if re.fullmatch(r"--\w\S*", word)]):
        click.echo(f"{plain_line(dashed[0])} was searched for as text. --help lists the options.", err=True)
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
        click.echo(
            "The board is still importing or indexing, or its disk is full, so some matches may be missing.", err=True
        )
    return None


def _marked(snippet: Snippet) -> str:
    pieces = ((plain(piece), is_match) for piece, is_match in snippet.pieces())
    return "".join(click.style(piece, fg="yellow", bold=True) if is_match else piece for piece, is_match in pieces)
