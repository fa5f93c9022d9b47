"""Describes hooks that are files of the board's own. `board connect`, `disconnect` and `doctor` work from this."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from board.client.hook import Context
from board.model.finding import Finding


class HookCalls(NamedTuple):
    """The ways in which a file of the board's own can reach the installed hook. Each file must include one of them."""

    shell: Callable[[str], str]
    """Takes an event's name, which the handler gets as `context["event"]`. Gives a line for `sh`, which exits."""
    javascript: str
    """The start of an ES module. It defines `sendToBoard(payload, folder)`: see `install/connect/send_to_board.js`."""


class HookFiles(NamedTuple):
    """For an agent CLI that loads plugins or hooks from a folder, where the board's are files of their own."""

    user_folder: Callable[[], Path]
    """The agent's own folder. If it exists, the agent counts as installed."""
    subfolder: str
    """Where the files go, within the user's or the project's folder."""
    contents: Callable[[HookCalls], Mapping[str, str]]
    """Gives the text of each file, by its name."""
    project_folder: str | None = None
    """None if the CLI loads no hooks from a project."""
    executable: bool = False
    find_obstacles: Callable[[Path], Iterable[Finding]] | None = None
    """Given the folder of the board's files, reports whatever keeps them from running."""
    advice_after_change: str | None = None

    # The rest is for the hook itself, as in `HookSettings`.

    describe_launch: Callable[[Context], Context] | None = None
    drop_inherited: Callable[[Context], Context] | None = None
