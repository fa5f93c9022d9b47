"""Answers queries from this machine's registry, logs, usage ledger and search index."""
