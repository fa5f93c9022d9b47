"""The agent CLIs that the board understands."""

from board.sources.claude import dialect, installation, transcript
from board.sources.claude.hook_events import HookTranslator
from board.sources.codex import hook_events as codex_hooks
from board.sources.codex import installation as codex
from board.sources.codex import transcript as rollouts
from board.sources.gemini import hook_events as gemini_hooks
from board.sources.gemini import installation as gemini
from board.sources.gemini import transcript as chats
from board.sources.source import Source

SOURCES = (
    Source(
        name=dialect.SOURCE_NAME,
        title="Claude Code",
        folders=installation.transcript_folders,
        recognises=transcript.recognises,
        translator=transcript.Transcript,
        hook_translator=HookTranslator,
        sightings=installation.sightings,
    ),
    Source(
        name=codex.SOURCE_NAME,
        title="Codex CLI",
        folders=codex.transcript_folders,
        recognises=rollouts.recognises,
        translator=rollouts.Rollout,
        hook_translator=codex_hooks.hook_translator,
        is_transcript=codex.is_transcript,
        side_files=codex.side_files,
    ),
    Source(
        name=gemini.SOURCE_NAME,
        title="Gemini CLI",
        folders=gemini.transcript_folders,
        recognises=chats.recognises,
        translator=chats.ChatFile,
        hook_translator=gemini_hooks.hook_translator,
        is_transcript=gemini.is_transcript,
    ),
)
