"""Gemini CLI: its transcripts, which it calls chats, and its hooks."""

from board.model.context import ContextRules

_UNLISTED_MODELS = ("gemini-2.5-pro", "gemini-3-pro-preview", "gemini-3.1-pro-preview")

CONTEXT_RULES = ContextRules(warn_from=0.4, known_windows=dict.fromkeys(_UNLISTED_MODELS, 1_048_576))
