"""The routes and guards that only a team's board has. They need the extra `team`."""
