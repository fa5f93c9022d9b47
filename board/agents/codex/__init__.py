"""Codex CLI: its transcripts, which it calls rollouts, and its hooks."""
