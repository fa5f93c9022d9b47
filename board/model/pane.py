"""Where an agent's terminal is in tmux."""

from typing import TypedDict


class TmuxPane(TypedDict):
    """A pane as the API gives it. `session` and `window` are names, and `pane` is tmux's id, such as `%4`."""

    socket: str
    session: str
    window: str
    windowIndex: int
    pane: str


def pane_name(pane: TmuxPane) -> str:
    """As tmux's status line would put it: `work:2 api`."""
    return f"{pane['session']}:{pane['windowIndex']} {pane['window']}".rstrip()
