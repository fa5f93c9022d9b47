"""Usage as CSV in which no cell is a formula."""

import csv
import io
from typing import Any

from board.model.fields import TOKEN_FIELDS
from board.model.text import plain

_COLUMNS = (*TOKEN_FIELDS, "cost", "unpriced", "requests", "waited")


def usage_csv(by: str, rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    # Every text is quoted, since some spreadsheets also split at a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([by, *_COLUMNS])
    writer.writerows([_inert(row["key"] or ""), *(row[name] for name in _COLUMNS)] for row in rows)
    return text.getvalue()


def _inert(key: str) -> str:
    text = " ".join(plain(key).split())
    return "'" + text if text.startswith(tuple("=+-@＝＋－＠")) else text
