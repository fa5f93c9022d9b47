"""Formats rows and events for the terminal. No control sequence in a sender's text reaches it."""

import json
import os
import sys
import textwrap
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.model.text import escape_controls, plain, plain_request

if TYPE_CHECKING:
    from board.model.event import Event
    from board.queries.results.report import Cost
    from board.queries.results.rows import Row

STATUS_COLOURS = {"waiting": "yellow", "working": "green", "idle": "blue", "failed": "red", "died": "red"}
"""By status, outcome or test verdict."""


def has_screen() -> bool:
    """Without a graphical display, `webbrowser` would start a text browser in this terminal."""
    has_display = sys.platform in ("darwin", "win32") or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return has_display and sys.stdout.isatty()


def plain_line(text: str | None) -> str:
    return " ".join(plain(text).split())


def echo_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def ago(ts: float | None) -> str:
    seconds = max(0, time.time() - (ts or 0))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if ts is not None and seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "" if ts is None else "now"


def cost_of(spending: "Cost") -> str:
    cost, unpriced = spending["cost"], spending["unpriced"]
    dollars = "" if cost is None else "under $0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    if spending.get("approximate"):  # an older daemon does not send it
        dollars = f"≈ {dollars}" if dollars.startswith("under") else f"≈{dollars}"
    return ", plus ".join(filter(None, (dollars, f"{unpriced:,} unpriced tokens" if unpriced else "")))


def asks(row: "Row") -> str:
    question = row.get("question")  # a daemon of an earlier release sends none
    return f"Asks you: {question}" if question else ""


def _current_activity(row: "Row") -> str:
    return plain_line(plain_request(row["waitingFor"]) or row["running"] or asks(row) or row["lastSummary"])


def row_line(row: "Row") -> str:
    status = click.style(f"{row['status']:8}", fg=STATUS_COLOURS.get(row["status"]))
    chip = f" [{plain_line(row['chip'])}]" if row["chip"] else ""
    outcome = row.get("outcome")  # a daemon of an earlier release sends none
    ending = f"{click.style(outcome, fg=STATUS_COLOURS.get(outcome))}: " if outcome else ""
    return f"{status} {click.style(plain_line(row['label']), bold=True)}{chip}  {ending}{_current_activity(row)}"


def event_lines(event: "Event", *, with_body: bool) -> str:
    when = datetime.fromtimestamp(event["ts"])
    stamp = when.strftime("%H:%M:%S" if when.date() == datetime.now().date() else "%Y-%m-%d %H:%M:%S")
    outcome = event.get("facts", {}).get("outcome", "done")
    remark = (
        "removed" if event.get("removed") else outcome if outcome != "done" else "failed" * (event.get("ok") is False)
    )
    summary = plain_request(event["summary"]) if event["kind"] == "wait" else event["summary"]
    line = f"{click.style(stamp, dim=True)}  {plain_line(event['kind']):9} {plain_line(summary)}"
    line += click.style(f"  ({remark})", fg="red") if remark else ""
    code = [escape_controls(event.get("cmd", "")), escape_controls(event.get("diff", ""))]
    bodies = [*code, plain(event.get("detail"))] if with_body else []
    shown = [body for body in bodies if body and body != plain(summary)]
    return "\n".join([line, *(textwrap.indent(body.rstrip(), "    ") for body in shown)])
