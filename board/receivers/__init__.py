"""Gets bytes from agents' files, hooks and processes, and passes the parsed events to ingest."""
