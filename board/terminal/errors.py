"""Why the board will not act on a terminal."""


class TerminalRefusal(Exception):
    """The terminal is not in a state to be shown or typed into. The message says why, and is meant for the owner."""
