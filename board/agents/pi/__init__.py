"""Pi: its session files, and the extension that reports from inside it."""
