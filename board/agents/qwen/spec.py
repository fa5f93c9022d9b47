"""Describes Qwen Code to the rest of the board."""

from board.agents.qwen import hooks, installation, tools, transcript
from board.agents.qwen.hook_settings import HOOK_SETTINGS
from board.agents.qwen.telemetry import TELEMETRY
from board.agents.shared.mcp_settings import McpSettings
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Qwen Code",
    files=Transcripts(
        installation.transcript_folders, transcript.recognises, transcript.QwenParser, installation.is_transcript
    ),
    folder_variables=("QWEN_RUNTIME_DIR", "QWEN_HOME"),
    resume_command="qwen --resume",
    acp_command=("qwen", "--acp"),
    acp_name="qwen-code",
    acp_asking_modes=("default", "plan"),
    acp_exit_code=tools.acp_exit_code,
    hook_handler=hooks.hook_handler,
    session_variables=("QWEN_CODE", "QWEN_CODE_SESSION_ID"),
    hook_settings=HOOK_SETTINGS,
    telemetry=TELEMETRY,
    mcp=McpSettings(
        lambda: [installation.config_folder() / "settings.json"], [".qwen/settings.json"], allows_comments=True
    ),
)
