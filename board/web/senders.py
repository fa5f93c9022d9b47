"""Names the machine on the rows of sessions that another machine opens."""

import contextlib
import socket
from collections.abc import Iterable
from urllib.parse import unquote

from starlette.types import Scope

from board.engine.registry import Registry
from board.model.cleaning import fit
from board.model.event import Event
from board.model.text import one_line


def other_machine(scope: Scope) -> str | None:
    """What the sender calls itself, which a tunnel or proxy leaves intact. Else its address. None for this machine."""
    for name, value in scope["headers"]:
        if name == b"board-host":
            host = one_line(unquote(value)).strip()
            return None if host == socket.gethostname() else host or None
    client, server = scope.get("client"), scope.get("server")
    address: str | None = client[0] if client and server and client[0] != server[0] else None
    return None if address is None or address.startswith("127.") else address


def name_host(events: Iterable[Event], host: str, registry: Registry) -> None:
    """On a session's first event, and on every repeat of that one, so that a repeat is still a duplicate."""
    first_ids: dict[str, str | None] = {}
    for event in events:
        if event.get("running"):
            continue
        session, named = registry.opened(event["session"]), None
        if session and session.is_stored:
            with contextlib.suppress(OSError):  # storing will fail too, and say why
                stored = session.log.find(event["id"]) if "id" in event else None
                named = stored and stored.get("facts", {}).get("host")
        elif event["session"] not in first_ids or first_ids[event["session"]] == event.get("id", ""):
            first_ids[event["session"]], named = event.get("id"), fit(host, registry.masker)
        if named:
            event["facts"] = {"host": named} | event.get("facts", {})
