"""What the owner can say about a session: its title, that it was seen, and that it can wait."""

from collections.abc import Callable, Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.registry import Registry
from board.model.cleaning import fit
from board.model.text import one_line
from board.queries.attention import Attention, Family
from board.queries.rows import row_of
from board.store.state_table import StateTable
from board.web.reading import session_of
from board.web.replies import JSON, read_json


class Owner:
    def __init__(self, registry: Registry, attention: Attention) -> None:
        self._registry = registry
        self._attention = attention

    async def retitle(self, request: Request) -> JSON:
        given = await read_json(request)
        session = session_of(request)
        if type(given) is not dict or given.keys() != {"title"} or not isinstance(given["title"], str | None):
            raise HTTPException(422, 'send {"title": "…"}, or {"title": null} to go back to the session\'s own')
        title = one_line(fit(given["title"] or "", self._registry.masker).strip())
        self._store(self._registry.marks.titles, {session.id: title or None})
        return JSON(row_of(self._registry, session))

    async def mark_seen(self, request: Request) -> JSON:
        now = self._registry.clock()
        return await self._mark(request, self._registry.marks.seen, lambda family: max(now, family.last_active))

    async def dismiss(self, request: Request) -> JSON:
        now = self._registry.clock()
        return await self._mark(request, self._registry.marks.dismissed, lambda one: {"count": one.count, "at": now})

    async def restore(self, request: Request) -> JSON:
        return await self._mark(request, self._registry.marks.dismissed, lambda _: None)

    async def _mark(self, request: Request, table: StateTable, value_for: Callable[[Family], Any]) -> JSON:
        ids = await read_json(request)
        if type(ids) is not list or any(type(session_id) is not str for session_id in ids):
            raise HTTPException(422, "send an array of session ids")
        sessions = filter(None, map(self._registry.get, set(ids)))
        self._store(table, {session.id: value_for(self._attention.family(session)) for session in sessions})
        return JSON({"ok": True})

    def _store(self, table: StateTable, values: Mapping[str, Any]) -> None:
        try:
            table.update(values)
        except OSError as error:
            detail = f"it could not be stored ({error.strerror}): free some space or make the board's home writable"
            raise HTTPException(507, detail) from None
        for session in filter(None, map(self._registry.get, values)):
            self._registry.changed(session)
