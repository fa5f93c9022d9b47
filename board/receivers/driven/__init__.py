"""Runs agents turn by turn for other programs, over the Agent Client Protocol (ACP)."""
