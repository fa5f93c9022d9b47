"""Reads what in Codex's `config.toml` keeps our hooks from running. Only the user may change that file."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from board.install.connect import settings
from board.install.connect.changes import read

REVIEW = 'Start `codex` and accept them under "Hooks need review" or /hooks. Until then it skips them silently.'


def obstacles(folder: Path, hooks_file: Path) -> Iterator[tuple[str, str]]:
    """Each is what is wrong, and how to mend it."""
    path = folder / "config.toml"
    try:
        config = tomllib.loads(read(path) or "")
        places = settings.ours(read(hooks_file) or "")
    except (ValueError, OSError):
        return  # Codex does not start with such a file, and says why
    if _table(config, "features").get("hooks") is False:
        yield f"features.hooks in {path} keeps every hook from running.", "Remove that setting."
    records = _table(_table(config, "hooks"), "state")
    unusable = []
    for event, group, index in places:
        place = f"{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{group}:{index}"
        record = _table(records, f"{hooks_file}:{place}") or _table(records, f"{hooks_file.resolve()}:{place}")
        if "trusted_hash" not in record or record.get("enabled") is False:
            unusable.append(event)
    if unusable:
        yield f"Codex does not trust the board's hooks for {len(unusable)} of {len(places)} events yet.", REVIEW


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    table = parent.get(name)
    return table if isinstance(table, dict) else {}
