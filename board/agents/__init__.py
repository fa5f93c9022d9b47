"""Translators from what the agent CLIs emit to events, and the machinery that feeds them."""
