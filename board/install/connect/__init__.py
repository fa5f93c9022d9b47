"""Puts the board's hook into the agent CLIs' settings, takes the hook out again, and reports on its health."""
