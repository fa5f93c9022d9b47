"""Claude Code: its hook payloads, transcripts and per-process status files."""
