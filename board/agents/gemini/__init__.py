"""Gemini CLI: its transcripts, which it calls chats, and its hooks."""
