"""Describes Pi to the rest of the board."""

from board.agents.pi import hooks, installation, launch, transcript
from board.agents.pi.hook_settings import HOOK_FILES
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Pi",
    files=Transcripts(installation.transcript_folders, transcript.recognises, transcript.PiParser),
    folder_variables=("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
    resume_command="pi --session",
    hook_handler=hooks.hook_handler,
    session_variables=("PI_CODING_AGENT", "PI_SESSION_ID", "PI_SESSION_FILE", launch.SESSION_VARIABLE),
    hook_settings=HOOK_FILES,
    mcp=McpSettings(lambda: [installation.config_folder() / "mcp.json"], [".pi/mcp.json"]),
)
