"""Describes Codex CLI to the rest of the board."""

from board.agents.codex import hooks, installation, running, shared_server, transcript
from board.agents.codex.hook_settings import HOOK_SETTINGS
from board.agents.codex.telemetry import TELEMETRY
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec, SharedServer

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Codex CLI",
    files=Transcripts(
        installation.transcript_folders,
        transcript.recognises,
        transcript.CodexParser,
        installation.is_transcript,
        installation.side_files,
    ),
    parser_version=3,
    folder_variables=("CODEX_HOME",),
    resume_command="codex resume",
    acp_command=("codex-acp",),
    acp_name="@agentclientprotocol/codex-acp",
    acp_asking_modes=("workspace-write", "read-only"),
    acp_counts_each_turn=True,
    hook_handler=hooks.hook_handler,
    session_variables=("CODEX_THREAD_ID",),
    terminals=shared_server.terminals,
    shared_server=SharedServer(shared_server.holding, shared_server.terminals),
    call_variable="CODEX_TOOL_CALL_ID",
    hook_settings=HOOK_SETTINGS,
    telemetry=TELEMETRY,
    adjust_command=running.without_shared_server,
    sessions_of_command=running.sessions_of_command,
    mcp=McpSettings(
        lambda: [installation.config_folder() / "config.toml"],
        [".codex/config.toml"],
        key="mcp_servers",
        session_key="threadId",
    ),
)
