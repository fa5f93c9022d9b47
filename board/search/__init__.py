"""Full-text search: an index under `cache/` that trails the logs, and the queries on it."""
