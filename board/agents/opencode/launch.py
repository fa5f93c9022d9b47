"""Tells the hook whether another agent started this OpenCode. This module is part of the installed hook."""

from board.client.hook import Context
from board.client.processes import hook_parent, started_with_any


def describe(context: Context, marker_variables: list[str]) -> Context:
    return context | {"nested": "1" if started_with_any(hook_parent(), marker_variables) else ""}
