"""Hermes keeps a session in a database, and its web UI keeps a second copy as JSON. The board merges the two."""
