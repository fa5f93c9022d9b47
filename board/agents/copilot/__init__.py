"""GitHub Copilot CLI: its session files and hooks."""

from board.model.context import ContextRules

CONTEXT_RULES = ContextRules(warn_from=0.7, sets_own_window=True)
