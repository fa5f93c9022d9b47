"""Qwen Code: its transcripts and hooks."""

from board.model.context import ContextRules

CONTEXT_RULES = ContextRules(warn_from=0.6)
WORKTREE_FOLDER = ".qwen/worktrees"
