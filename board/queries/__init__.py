"""Answers to questions about sessions. Pages, routes and commands only present them."""
