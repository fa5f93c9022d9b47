"""OpenCode: its database, the JSON files of its older releases, and the board's plugin for it."""
