"""Codex CLI: its rollouts and its hooks."""
