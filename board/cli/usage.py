"""`board usage`."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.cli import suggestions, terminal
from board.cli.locating import board_or_files
from board.cli.options import filter_options, home_option, json_option
from board.model.limits import window_name
from board.model.prices import how_to_set_a_price, price_gaps
from board.queries.results.headroom import BUDGET_TITLES, BudgetUse, Limit
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.api import Api
    from board.cli.replies import UsageReply
    from board.queries.results.usage import UsageRow

_SHORT_ID_LENGTH = 13
_HEADINGS = ("INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "WAITED", "COST")


@click.command()
@click.option(
    "--by",
    default="model",
    show_default=True,
    help="Or day, project, agent, task, ticket, tag, branch, host, owner, source or session.",
    shell_complete=suggestions.usage_groupings,
)
@filter_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV for a spreadsheet.")
@json_option
@home_option
def usage(home: Home, by: str, as_csv: bool, as_json: bool, **filters: object) -> None:
    """Sum up tokens, cost, and how long agents waited on you. Show budgets and plan limits."""
    if as_csv and as_json:
        raise click.ClickException("give --csv or --json, not both")
    with board_or_files(home) as api:
        if as_csv:
            return click.echo(api.download("/api/usage", by=by, format="csv", **filters), nl=False)
        report: UsageReply = api.get("/api/usage", by=by, **filters)
        lacks_prices = report["total"]["unpriced"] or report["total"].get("approximate")
        models = api.get("/api/usage", by="model", **filters) if lacks_prices and by != "model" else report
        headroom = [] if as_json else _headroom_lines(api)
    if as_json:
        return terminal.echo_json(report)
    if report["rows"]:
        _print_table(by, [*report["rows"], {**report["total"], "key": "Total", "label": "", "title": None}])
        click.echo("Cost is an estimate at list prices.")
        _print_price_gaps(models["rows"])
    elif report["caughtUp"]:
        click.echo("No usage matches." if any(filters.values()) else "No usage has been reported yet.")
    if by == "tag" and len(report["rows"]) > 1:
        click.echo("A session counts under each of its tags, and once in the total.")
    if headroom:
        click.echo("\n" + "\n".join(headroom))
    if not report["caughtUp"]:
        click.echo("The board is still importing, or its disk is full, so these figures are incomplete.", err=True)
    return None


def _headroom_lines(api: "Api") -> list[str]:
    try:
        budgets, limits = api.get("/api/budgets")["budgets"], api.get("/api/limits")["limits"]
    except click.ClickException:
        return []  # an older daemon has neither route
    return [*map(_budget_line, budgets), *map(_limit_line, limits)]


def _budget_line(use: BudgetUse) -> str:
    title = BUDGET_TITLES[use["period"]] + (f" ({use['session'][:_SHORT_ID_LENGTH]})" if use["session"] else "")
    cost = f"{'≈' if use['approximate'] else ''}${use['cost'] or 0:,.2f}"
    line = f"{title}: {cost} of a budget of ${use['budget']:,.2f}{', passed' if use['passed'] else ''}."
    line += f" Another {use['unpriced']:,} tokens have no price." if use["unpriced"] else ""
    return click.style(terminal.plain_line(line), fg="yellow" if use["passed"] else None)


def _limit_line(limit: Limit) -> str:
    plan = " ".join(filter(None, (limit["source"], limit["name"])))
    resets = f", resets {datetime.fromtimestamp(limit['resetsAt']):%a %b %d %H:%M}" if limit["resetsAt"] else ""
    used = f"{int(limit['usedPercent'])}% of the {window_name(limit['windowMinutes'])} limit used"
    return terminal.plain_line(f"{plan}: {used}{resets}.")


def _print_price_gaps(models: "list[UsageRow]") -> None:
    unpriced = [row["key"] or "" for row in models if row["unpriced"]]
    approximate = [row["key"] or "" for row in models if row.get("approximate")]
    if gaps := price_gaps(unpriced, approximate):
        click.echo(terminal.plain_line(" ".join(gaps)))
        click.echo(terminal.plain_line(how_to_set_a_price([*unpriced, *approximate][0])))


def _print_table(by: str, rows: "list[UsageRow]") -> None:
    table = [(by.upper(), *_HEADINGS), *(_cells(row, "local" if by == "host" else "(none)") for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[-1] = max(len(row[-1].partition(", plus")[0]) for row in table)
    for number, (key, *figures) in enumerate(table):
        line = "  ".join([key.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        click.echo(click.style(line.rstrip(), dim=number == 0, bold=number == len(rows)))


def _cells(row: "UsageRow", no_key: str) -> tuple[str, ...]:
    minutes, seconds = divmod(round(row["waited"]), 60)
    waited = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if row["waited"] else ""
    key = terminal.plain_line(row["key"])[:60] or no_key
    if name := row.get("title") or row.get("label"):
        key = f"{key[:_SHORT_ID_LENGTH]:{_SHORT_ID_LENGTH}}  {terminal.plain_line(name)[:40]}"
    tokens = (row["input"], row["output"], row["cacheRead"], row["cacheWrite"])
    return key, *(f"{count:,}" for count in tokens), waited, terminal.cost_of(row)
