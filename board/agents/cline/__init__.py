"""The Cline CLI: its session files, its database of subagents, and its hooks."""
