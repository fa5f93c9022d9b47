"""Everything that touches the home folder: logs, sidecars, state and the cache."""
