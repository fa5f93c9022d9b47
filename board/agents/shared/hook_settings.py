"""How an agent CLI is configured to run the board's hook. `board connect` and `board doctor` work from this."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from board.client.hook import Context
from board.model.finding import Finding

Version = tuple[int, ...]


class HookEvent(NamedTuple):
    """An event of the agent CLI that the board's hook subscribes to."""

    name: str
    since: Version
    """The oldest release that was seen to have the event. An unknown name makes a CLI warn, or drop its settings."""
    blocking: bool = False
    """Whether the agent waits for the hook, even where the CLI could run hooks in the background."""


class HandlerPosition(NamedTuple):
    """Where a handler is in a settings file: `hooks[event][group]["hooks"][handler]`."""

    event: str
    group: int
    handler: int


class ApprovalHook(NamedTuple):
    """How the hook answers a permission dialog for the board's owner."""

    event: str
    """The dialog stays open while this event's hook runs, and takes the hook's output as the answer."""
    entrypoint: str
    """The context's `entrypoint` in a run that shows dialogs. In any other run, a waiting hook would hang the agent."""
    is_dialog_open: Callable[[Context, float], bool]
    """Whether a dialog that opened by the given time is still open. The hook calls this while the daemon is down."""


class HookSettings(NamedTuple):
    """Where an agent CLI keeps its hooks, which events it has, and what the hook can learn of its process."""

    user_folder: Callable[[], Path]
    user_file: str
    project_folder: str
    project_file: str
    events: tuple[HookEvent, ...]
    assumed_version: Version
    """Used when `<name> --version` gives no version."""
    timeout: int
    """In the CLI's own unit."""
    async_since: Version | None = (0,)
    """The first release that runs hooks in the background. None if every hook blocks."""
    off_switch: tuple[str, bool] | None = None
    """The dotted name of the setting that turns all hooks off, and the value that does so."""
    reliable_since: Mapping[str, Version] = {}
    """Environment variables that are wrong before the given release. There, the hook's command unsets them."""
    approval: ApprovalHook | None = None
    allows_comments: bool = False
    uses_login_shell: bool = False
    """The user's login shell runs the hook's command, and may be fish or another that is not POSIX."""
    merges_scopes: bool = True
    """Whether a hook that is in both the user's and the project's settings runs only once."""
    find_obstacles: Callable[[Path, Collection[HandlerPosition]], Iterable[Finding]] | None = None
    """Given a settings file and the board's handlers in it, reports whatever else keeps them from running."""
    advice_after_change: str | None = None
    """What the user has to do whenever the hooks have changed."""

    # The rest is for the hook itself. `board connect` copies the modules of these functions into the board's home, so
    # they may import only the standard library, `board.client.hook` and `board.client.processes`.

    describe_launch: Callable[[Context], Context] | None = None
    """Completes the context of this agent's hooks. If it sets `nested`, the agent's own marker is not checked."""
    drop_inherited: Callable[[Context], Context] | None = None
    """Corrects the context of any agent's hook that sees this agent's marker variable."""
