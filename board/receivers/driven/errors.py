"""Why a request to drive an agent was not met. The protocol gives each cause its own status."""

CLOSED = "this session is closed: create a new one"


class Refused(Exception):
    status = 422


class NotFound(Refused):
    status = 404


class Closed(Refused):
    status = 410


class AgentFailed(Refused):
    status = 502


class Unavailable(Refused):
    status = 503
