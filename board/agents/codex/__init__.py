"""Codex CLI: its transcripts, which it calls rollouts, and its hooks."""

from board.model.context import ContextRules

CONTEXT_RULES = ContextRules(sets_own_window=True)
