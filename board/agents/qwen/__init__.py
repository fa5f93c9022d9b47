"""Qwen Code: its transcripts and hooks."""
