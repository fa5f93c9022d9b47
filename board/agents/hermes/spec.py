"""What the rest of the board knows of Hermes."""

from board.agents.hermes import approvals, installation, session, terminals
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.snapshots import Snapshots
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Hermes",
    files=Snapshots(lambda: [installation.root_folder()], installation.stores_in, session.read_session),
    parser_version=2,
    folder_variables=("HERMES_HOME", "HERMES_WEBUI_STATE_DIR"),
    resume_command="hermes --resume",
    session_variables=("HERMES_SESSION_ID",),
    terminals=terminals.terminals,
    acp_command=("hermes-acp",),
    acp_name="hermes-agent",
    acp_asking_modes=("default",),
    acp_self_approval=approvals.self_approval,
    mcp=McpSettings(
        lambda: [installation.active_home() / "config.yaml"],
        key="mcp_servers",
        advice="Hermes uses MCP servers only if it was installed with its extra `mcp`.",
    ),
)
