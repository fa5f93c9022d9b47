"""What the rest of the board knows of Codex CLI."""

from board.agents.codex import hook_events, installation, transcript
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec

SPEC = AgentSpec(
    name=installation.SOURCE_NAME,
    title="Codex CLI",
    files=Transcripts(
        installation.transcript_folders,
        transcript.recognises,
        transcript.Rollout,
        installation.is_transcript,
        installation.side_files,
    ),
    folder_variables=("CODEX_HOME",),
    resume_command="codex resume",
    acp_command=("codex-acp",),
    hook_handler=hook_events.hook_translator,
)
