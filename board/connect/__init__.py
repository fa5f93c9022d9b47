"""Puts the board's hook into the agent CLIs' settings, takes it out again, and reports on it."""

from board.connect.health import Connection, Problem, connections

__all__ = ["Connection", "Problem", "connections"]
