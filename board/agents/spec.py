"""Describes an agent to the rest of the board. Reading, storing, retrying and reporting are the same for all agents."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from board.agents.shared.hook_files import HookFiles
from board.agents.shared.hook_payloads import HookHandler, PermissionHandler, SessionLookup, StatusLine
from board.agents.shared.hook_settings import HookSettings
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.snapshots import Snapshots
from board.agents.shared.telemetry import Telemetry
from board.agents.shared.transcripts import Transcripts
from board.model.event import JSONObject, RawEvent
from board.model.status import StatusInfo

if TYPE_CHECKING:
    import psutil

CLOCK_SLACK_SECONDS = 2


class AgentProcess(NamedTuple):
    """A process that runs a session, as the agent itself reports it."""

    session_id: str
    pid: int
    seen: float
    namespace: str | None
    state: StatusInfo | None
    advice: str | None = None

    def find(self) -> "psutil.Process | None":
        """Returns None if the process has ended, even if a later process now has its pid."""
        import psutil  # not needed for a start

        try:
            process = psutil.Process(self.pid)
            return process if process.create_time() <= self.seen + CLOCK_SLACK_SECONDS else None
        except (psutil.Error, ValueError, OverflowError):
            return None


class SharedServer(NamedTuple):
    """For an agent whose sessions run in a background server, and so outlive their terminals."""

    holding: Callable[[str], "psutil.Process | None"]
    """Finds the server that runs the session with this id."""
    terminals: Callable[[str, str], set[int]]
    """Takes a session's id and folder. Gives the pids of the terminal programs that may be showing that session."""


class AgentSpec(NamedTuple):
    """Everything that is particular to one agent, but for the two constants that `catalog.py` describes."""

    name: str
    """The `source` of its events, and its name in commands, routes and settings."""
    title: str
    files: Transcripts | Snapshots
    parser_version: int = 1
    """Raise it when the parser would read a stored file differently. The board then reads every file again."""
    folder_variables: tuple[str, ...] = ()
    """The environment variables that move its folders. The login service passes them on to the daemon."""
    resume_command: str | None = None
    """Reopens a session in a terminal, when the session's id is added."""
    acp_command: tuple[str, ...] | None = None
    """Starts it as an Agent Client Protocol server, so that the board can drive it."""
    acp_name: str | None = None
    """The `agentInfo.name` by which that server is recognised, whatever command `config.toml` starts it with."""
    acp_asking_modes: tuple[str, ...] = ()
    """Its ACP modes that put permission requests to the client. From any other, the board switches to the first."""
    acp_asking_variables: Callable[[], Mapping[str, str]] = dict
    """Gives the environment variables that it needs in order to ask. They are not set under `permissions = "allow"`."""
    acp_counts_each_turn: bool = False
    """Whether the tokens that it reports over ACP are one turn's. ACP's schema describes them as running totals."""
    acp_exit_code: Callable[[JSONObject], int | None] | None = None
    """Reads a command's exit code from its `rawOutput`. A command with none, which may still run, then gets no `ok`."""
    acp_call_events: Callable[[JSONObject, str], list[RawEvent]] | None = None
    """For an agent whose ACP calls hold only its own arguments and results. Takes all that was reported of a call, and
    the session's folder. Gives one event for each thing that the call does, with its result once there is one."""
    acp_self_approval: Callable[[], str | None] | None = None
    """Names a setting of the agent's that approves requests whatever its ACP mode, if one is in force."""
    hook_handler: Callable[[SessionLookup], HookHandler] | None = None
    permission_handler: PermissionHandler | None = None
    """Lets the owner answer its permission requests on the board, through `/hooks/<name>/permission`."""
    telemetry: Telemetry | None = None
    """Reads the OpenTelemetry that it sends, where that does not follow the GenAI conventions."""
    read_status_line: Callable[[JSONObject, float], StatusLine] | None = None
    """Reads its status line's input, given the time. `board connect --status-line` then offers to send that input."""
    session_variables: tuple[str, ...] = ()
    """The environment variables that it sets for the commands it runs. A driven agent must not inherit them.

    The first is its marker, by which the hook knows that this agent, and no person, started another.
    """
    running_processes: Callable[[], list[AgentProcess]] = list
    shared_server: SharedServer | None = None
    terminals: Callable[[str, str], set[int]] | None = None
    """Like `SharedServer.terminals`, for a session that names no process. Their screens then tell its tmux pane."""
    call_variable: str | None = None
    """The environment variable in which it gives a command the id of its tool call."""
    hook_settings: HookSettings | HookFiles | None = None
    """How `board connect` adds the board's hook: to the agent's settings, or as files of the board's own."""
    mcp: McpSettings | None = None
    """How `board connect --mcp` registers the board's MCP server. None if it takes no MCP servers."""
    adjust_command: Callable[[tuple[str, ...]], tuple[str, ...]] | None = None
    """Changes the command line of `board run -- <name> ...`, so that the run's labels reach the agent's hooks.

    Define the function in the folder's `running.py`. To start fast, `board run` looks for that file first.
    """
    sessions_of_command: Callable[["psutil.Process"], dict[str, int]] | None = None
    """For `board run`: if the process is this agent, the ids of its sessions, each with the pid that runs it."""
