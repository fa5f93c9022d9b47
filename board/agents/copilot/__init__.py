"""GitHub Copilot CLI: its session files and hooks."""
