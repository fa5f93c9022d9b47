"""A team's board, on PostgreSQL. Most of it needs the extra `team`."""
