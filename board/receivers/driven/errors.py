"""Why a request to drive an agent failed. Each cause has the HTTP status that the protocol gives it."""

CLOSED = "this session is closed: create a new one"


class Refused(Exception):
    """The request is invalid. This is also the base of the other errors."""

    status = 422


class NotFound(Refused):
    """The session does not exist, or belongs to another token."""

    status = 404


class Closed(Refused):
    """The session has been closed."""

    status = 410


class AgentFailed(Refused):
    """The agent could not be started, broke the protocol, died or timed out."""

    status = 502


class AgentDied(AgentFailed):
    """The agent's process ended by itself, or something other than the board killed it."""


class Unavailable(Refused):
    """The board is stopping, or already runs as many agents as it may."""

    status = 503
