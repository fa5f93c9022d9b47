"""Sessions and usage in formats for other programs and people."""
