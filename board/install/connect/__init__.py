"""Puts the board's hook into the agent CLIs' settings, takes it out again, and reports on it."""
