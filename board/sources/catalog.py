"""The agent CLIs that the board understands."""

from board.sources.claude import dialect, installation, transcript
from board.sources.claude.hook_events import HookTranslator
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
)
