"""Describes OpenCode to the rest of the board."""

from board.agents.opencode import approvals, hooks, installation, session, tools
from board.agents.opencode.hook_settings import HOOK_FILES
from board.agents.opencode.records import SOURCE_NAME
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.snapshots import Snapshots
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=SOURCE_NAME,
    title="OpenCode",
    files=Snapshots(lambda: [installation.data_folder()], installation.stores_in, session.read_session),
    folder_variables=("XDG_DATA_HOME", "XDG_STATE_HOME", "OPENCODE_DB"),
    resume_command="opencode --session",
    acp_command=("opencode", "acp"),
    acp_name="OpenCode",
    acp_asking_modes=(approvals.ASKING_MODE,),
    acp_asking_variables=approvals.asking_variables,
    acp_counts_each_turn=True,
    acp_exit_code=tools.exit_code,
    hook_handler=hooks.hook_handler,
    session_variables=("OPENCODE", "OPENCODE_PID"),
    hook_settings=HOOK_FILES,
    mcp=McpSettings(
        lambda: [installation.config_folder() / name for name in ("opencode.jsonc", "opencode.json")],
        [".opencode/opencode.jsonc", ".opencode/opencode.json"],
        key="mcp",
        entry=lambda words: {"type": "local", "command": list(words)},
        allows_comments=True,
    ),
)
