"""Tells the hook how a Pi process was started. This module is part of the installed hook."""

import os

from board.client.hook import Context

SESSION_VARIABLE = "BOARD_PI_SESSION"
"""The board's extension sets it to `<Pi's mode>:<session id>`."""

# The mode `rpc` is left out: both editors and programs use it.
_ENTRYPOINTS = {"tui": "terminal", "print": "headless", "json": "headless"}


def describe(context: Context) -> Context:
    entrypoint = _ENTRYPOINTS.get(os.environ.get(SESSION_VARIABLE, "").partition(":")[0], "")
    return context | {"entrypoint": entrypoint}
