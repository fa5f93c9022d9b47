"""Describes GitHub Copilot CLI to the rest of the board."""

from board.agents.copilot import hooks, installation, tools, transcript
from board.agents.copilot.hook_settings import HOOK_FILES
from board.agents.shared.mcp_settings import McpSettings, command_and_args
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

_ACP_MODES = "https://agentclientprotocol.com/protocol/session-modes"

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Copilot CLI",
    files=Transcripts(
        installation.transcript_folders, transcript.recognises, transcript.CopilotParser, installation.is_transcript
    ),
    folder_variables=("COPILOT_HOME",),
    resume_command="copilot --resume",
    acp_command=("copilot", "--acp"),
    acp_name="Copilot",
    acp_asking_modes=(f"{_ACP_MODES}#agent", f"{_ACP_MODES}#plan"),
    acp_asking_variables=lambda: {"COPILOT_ALLOW_ALL": "false"},
    acp_exit_code=tools.acp_exit_code,
    hook_handler=hooks.hook_handler,
    session_variables=("COPILOT_AGENT_SESSION_ID",),
    hook_settings=HOOK_FILES,
    mcp=McpSettings(
        lambda: [installation.config_folder() / "mcp-config.json"],
        [".github/mcp.json"],
        entry=lambda words: {"type": "local", "tools": ["*"]} | command_and_args(words),
    ),
)
