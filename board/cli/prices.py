"""`board prices` and `board prices update`."""

import http.client
import time
import urllib.error
import urllib.request
from datetime import date
from typing import TYPE_CHECKING, Literal, TypedDict

import click

from board import __version__
from board.cli import terminal
from board.cli.locating import board_or_files
from board.cli.options import home_option, json_option
from board.model.prices import Prices, how_to_set_a_price
from board.model.text import counted
from board.store.price_file import PriceFiles, prices_of
from board.system.config import ConfigError, load_config
from board.system.files import write_whole
from board.system.home import Home
from board.system.lock import running_url

if TYPE_CHECKING:
    from board.cli.replies import UsageReply
    from board.queries.results.usage import UsageRow

_RATE_NAMES = ("input", "output", "cacheRead", "cacheWrite", "cacheWrite1h")
_HEADINGS = ("MODEL", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "1H WRITE", "FROM")
_MOST_BYTES = 32 * 1024 * 1024
_TIMEOUT_SECONDS = 20


class ModelPrice(TypedDict):
    """One model in the output of `--json`. docs/cost.md describes each field."""

    model: str
    source: Literal["config", "list", "download", "family"] | None
    listedAs: str | None
    rates: dict[str, float] | None
    hasReportedCosts: bool


@click.group(invoke_without_command=True)
@click.option("--model", "models", multiple=True, help="Show this model, used or not. May be given several times.")
@json_option
@home_option
@click.pass_context
def prices(context: click.Context, home: Home, models: tuple[str, ...], as_json: bool) -> None:
    """Show the rates of each model that was used, and where they came from."""
    if context.invoked_subcommand:
        context.obj = home
        return
    try:
        known = prices_of(PriceFiles.of(home), load_config(home.config))
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    if models:
        rows = [_price_of(model, known, None) for model in models]
    else:
        with board_or_files(home) as api:
            report: UsageReply = api.get("/api/usage", by="model")
        rows = [_price_of(used["key"] or "", known, used) for used in report["rows"]]
    if as_json:
        terminal.echo_json({"prices": rows})
    elif rows:
        _print_table(rows, home)
    else:
        click.echo("No usage has been reported yet. `board prices --model NAME` shows any model's rates.")


def _price_of(model: str, known: Prices, used: "UsageRow | None") -> ModelPrice:
    now = time.time()
    row: ModelPrice = {"model": model, "source": None, "listedAs": None, "rates": None, "hasReportedCosts": False}
    if rates := known.own_rates(model, now):
        row["source"] = "config"
    elif listed := known.price_list.find(model):
        row["source"] = "family" if not listed.is_exact else "download" if listed.is_downloaded else "list"
        row["listedAs"], rates = listed.name, listed.rates(now)
    if rates:
        row["rates"] = {name: round(rate, 9) for name, rate in zip(_RATE_NAMES, rates, strict=False)}
    if used and not known.is_exact(model):
        tokens = used["input"] + used["output"] + used["cacheRead"] + used["cacheWrite"]
        row["hasReportedCosts"] = tokens > used["unpriced"] + used.get("approximate", 0)
    return row


def _print_table(rows: list[ModelPrice], home: Home) -> None:
    table: list[tuple[str, ...]] = [_HEADINGS]
    for row in rows:
        figures = [f"{row['rates'][name]:g}" if row["rates"] else "-" for name in _RATE_NAMES]
        table.append((terminal.plain_line(row["model"])[:60], *figures, _origin(row, home)))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for number, (model, *figures, origin) in enumerate(table):
        line = "  ".join([model.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), origin])
        click.echo(click.style(line, dim=number == 0))
    click.echo("Rates are today's US dollars for a million tokens, in a short request at the standard tier.")
    if lacking := [row["model"] for source in (None, "family") for row in rows if row["source"] == source]:
        click.echo(terminal.plain_line(how_to_set_a_price(lacking[0])))


def _origin(row: ModelPrice, home: Home) -> str:
    match row["source"]:
        case "config":
            return home.config.name
        case "download":
            return f"the list downloaded on {date.fromtimestamp(home.price_list.stat().st_mtime)}"
        case "list":
            return "the built-in list"
    fallback = f"≈ {terminal.plain_line(row['listedAs'])}, an earlier model" if row["source"] else "no price"
    return f"the agent's own figure, else {fallback}" if row["hasReportedCosts"] else fallback


@prices.command()
@click.option("--url", help="Where to fetch the list, if not from genai-prices' own address.")
@home_option
@click.pass_context
def update(context: click.Context, home: Home, url: str | None) -> None:
    """Fetch genai-prices' current list, and price all history by it."""
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    from board.model.price_library import parse_list

    if context.get_parameter_source("home") is not click.core.ParameterSource.COMMANDLINE:
        home = context.obj  # `--home` may also stand before `update`
    url = url or DEFAULT_UPDATE_URL
    try:
        data = _fetch(url)
        count = sum(len(provider.models) for provider in parse_list(data))
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = error.reason if type(error) is urllib.error.URLError else error
        raise click.ClickException(terminal.plain_line(f"cannot use {url}: {reason}. No price has changed.")) from None
    try:
        if home.price_list.is_file() and home.price_list.read_bytes() == data:
            return click.echo(f"{home.price_list} is up to date.")
        home.create()
        write_whole(home.price_list, data, sync=True)
    except OSError as error:
        raise click.ClickException(f"cannot write {home.price_list}: {error.strerror}") from None
    when = "in a few seconds" if running_url(home) else "when it is next read"
    return click.echo(
        f"Saved the prices of {counted(count, 'model')} in {home.price_list}. History is priced again {when}."
    )


def _fetch(url: str) -> bytes:
    if not url.startswith(("https://", "http://")):
        raise ValueError("it must start with https:// or http://")
    request = urllib.request.Request(url, headers={"User-Agent": f"agent-activity-board/{__version__}"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
        data: bytes = reply.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ValueError("it is larger than 32 MiB")
    return data
