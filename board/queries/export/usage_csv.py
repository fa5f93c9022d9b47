"""Usage as CSV in which no cell is a formula."""

import csv
import io
from typing import Final

from board.model.text import plain
from board.queries.results.usage import UsageRow

_COLUMNS: Final = (
    "input",
    "output",
    "cacheRead",
    "cacheWrite",
    "cost",
    "unpriced",
    "requests",
    "waited",
    "approximate",
)


def usage_csv(by: str, rows: list[UsageRow]) -> str:
    text = io.StringIO()
    # Every text is quoted, since some spreadsheets also split at a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([by, *_COLUMNS])
    writer.writerows([_escape_formula(row["key"] or ""), *(row[name] for name in _COLUMNS)] for row in rows)
    return text.getvalue()


def _escape_formula(key: str) -> str:
    text = " ".join(plain(key).split())
    return "'" + text if text.startswith(tuple("=+-@＝＋－＠")) else text
