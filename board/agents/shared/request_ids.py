"""Tells a model request's id that a provider made from one that a gateway may give to every reply."""

import functools

_SHORTEST = 20
_FEWEST_DIFFERENT_CHARS = 11


@functools.lru_cache(maxsize=16)  # each line of a reply asks again
def looks_unique(request_id: str) -> bool:
    """Providers make long random ids. Gateways have been seen to send a constant word, or a counter that restarts."""
    return len(request_id) >= _SHORTEST and len(set(request_id[-_SHORTEST:])) >= _FEWEST_DIFFERENT_CHARS
