"""What the rest of the board knows of Claude Code."""

from board.agents.claude import dialect, installation, transcript
from board.agents.claude.hook_events import HookTranslator
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=dialect.SOURCE_NAME,
    title="Claude Code",
    files=Transcripts(installation.transcript_folders, transcript.recognises, transcript.Transcript),
    folder_variables=("CLAUDE_CONFIG_DIR",),
    resume_command="claude --resume",
    acp_command=("claude-agent-acp",),
    hook_handler=HookTranslator,
    running_processes=installation.running_processes,
)
