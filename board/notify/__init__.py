"""Tells the owner of waits, failures and the like, through the `[[notify]]` targets in `config.toml`."""
