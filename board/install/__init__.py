"""Sets the board up around the agents: their hook settings, `board run`, and the login service."""
