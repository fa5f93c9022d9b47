"""Claude Code: its hook payloads, transcripts and per-process status files."""

from board.model.context import ContextRules

CONTEXT_RULES = ContextRules(
    warn_from=0.7, usual_window=200_000, usual_window_models=("-4-6", "-4.6"), may_compact_by=400_000
)
WORKTREE_FOLDER = ".claude/worktrees"
