"""Describes Claude Code to the rest of the board."""

from board.agents.claude import hooks, installation, permission, status_line, transcript
from board.agents.claude.hook_settings import HOOK_SETTINGS
from board.agents.claude.telemetry import TELEMETRY
from board.agents.shared.mcp_settings import McpSettings, command_and_args
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Claude Code",
    files=Transcripts(
        installation.transcript_folders, transcript.recognises, transcript.ClaudeParser, installation.is_transcript
    ),
    parser_version=3,
    folder_variables=("CLAUDE_CONFIG_DIR",),
    resume_command="claude --resume",
    acp_command=("claude-agent-acp",),
    acp_name="@agentclientprotocol/claude-agent-acp",
    acp_asking_modes=("default", "plan"),
    acp_counts_each_turn=True,
    hook_handler=hooks.ClaudeHookHandler,
    permission_handler=permission.permission_dialog,
    session_variables=("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_CHILD_SESSION"),
    running_processes=installation.running_processes,
    hook_settings=HOOK_SETTINGS,
    telemetry=TELEMETRY,
    read_status_line=status_line.read,
    mcp=McpSettings(
        installation.state_files, [".mcp.json"], entry=lambda words: {"type": "stdio"} | command_and_args(words)
    ),
)
