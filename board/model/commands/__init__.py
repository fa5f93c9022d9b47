"""Reads a shell command and its output: which tests it ran, how they went, and whether it wrote files."""
