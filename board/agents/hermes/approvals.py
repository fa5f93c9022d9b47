"""Tells whether Hermes approves risky commands itself. Its ACP modes cover only edits, so the board cannot set this."""

import os

from board.agents.shared.json_values import as_object
from board.store.jsonl import reading

_DEFAULT_MODE = "smart"  # a model decides, and the person is asked only if that model is unsure


def self_approval() -> str | None:
    if os.environ.get("HERMES_YOLO_MODE", "").strip().lower() in ("1", "true", "yes", "on"):
        return "HERMES_YOLO_MODE is set"
    home = os.path.expanduser(os.environ.get("HERMES_HOME") or "~/.hermes")
    # An administrator's settings win over the user's.
    for folder in (os.environ.get("HERMES_MANAGED_DIR") or "/etc/hermes", home):
        path = os.path.join(folder, "config.yaml")
        if (mode := _approval_mode(path)) is not None:
            break
    asks = mode is not False and str(mode or _DEFAULT_MODE).strip().lower() not in (_DEFAULT_MODE, "off")
    return None if asks else f"approvals.mode is not manual in {path}"


def _approval_mode(path: str) -> object:
    """YAML reads a bare `off` as False."""
    import yaml  # imported late, because it is slow to import and only a driven Hermes needs it

    try:
        with reading(path) as (file, _):
            return as_object(as_object(yaml.safe_load(file)).get("approvals")).get("mode")
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return None
