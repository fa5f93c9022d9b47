"""Describes Gemini CLI to the rest of the board."""

from board.agents.gemini import hooks, installation, transcript
from board.agents.gemini.hook_settings import HOOK_SETTINGS
from board.agents.gemini.telemetry import TELEMETRY
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Gemini CLI",
    files=Transcripts(
        installation.transcript_folders, transcript.recognises, transcript.GeminiParser, installation.is_transcript
    ),
    parser_version=3,
    folder_variables=("GEMINI_CLI_HOME",),
    resume_command="gemini --resume",
    acp_command=("gemini", "--acp"),
    acp_name="gemini-cli",
    acp_asking_modes=("default", "plan"),
    hook_handler=hooks.hook_handler,
    session_variables=("GEMINI_CLI",),
    hook_settings=HOOK_SETTINGS,
    telemetry=TELEMETRY,
    mcp=McpSettings(
        lambda: [installation.config_folder() / "settings.json"],
        [".gemini/settings.json"],
        allows_comments=True,
        advice="Gemini CLI starts MCP servers only in a folder that you have trusted.",
    ),
)
