"""The receiver for transcripts that an agent appends to."""
