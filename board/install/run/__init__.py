"""`board run`: runs a command with labels, and reports on it."""
