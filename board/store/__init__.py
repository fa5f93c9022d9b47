"""The files in the home folder: logs, sidecars, state, the cache, the usage ledger and the search index."""
