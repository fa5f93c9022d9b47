"""The HTTP API, the streams and the pages."""
