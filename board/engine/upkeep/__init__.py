"""Forgetting, pruning and scrubbing. Only these destroy stored data, and only when the owner asks."""
