"""Describes the Cline CLI to the rest of the board."""

from board.agents.cline import hooks, installation, session, tools
from board.agents.cline.events import SOURCE_NAME
from board.agents.cline.hook_settings import HOOK_FILES
from board.agents.shared.mcp_settings import McpSettings, command_and_args
from board.agents.shared.snapshots import Snapshots
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=SOURCE_NAME,
    title="Cline",
    files=Snapshots(lambda: [installation.sessions_folder()], installation.stores_in, session.read_session),
    folder_variables=("CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR", "CLINE_DB_DATA_DIR"),
    resume_command="cline --id",
    acp_command=("cline", "--acp"),
    acp_name="cline",
    acp_asking_modes=("act", "plan"),
    acp_call_events=tools.describe_acp_call,
    hook_handler=hooks.hook_handler,
    session_variables=("CLINE_CONNECTOR_CLI_LAUNCH",),
    hook_settings=HOOK_FILES,
    mcp=McpSettings(
        lambda: [installation.mcp_settings_file()],
        # With no timeout of its own, a server gets only ten seconds to start.
        entry=lambda words: {"transport": {"type": "stdio"} | command_and_args(words), "timeout": 60},
    ),
)
