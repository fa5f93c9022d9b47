"""One session: `/s/{id}`, and the parts of it that an open page fetches."""

from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.engine.registry import Registry
from board.engine.session import Session
from board.queries.attention import Attention
from board.receivers.driven.sessions import DrivenSessions
from board.web import params
from board.web.pages.cards import Card, event_at
from board.web.pages.render import Renderer
from board.web.pages.review import Review, edits_of
from board.web.pages.window import FILTERS, unchanged, window_of


class Detail:
    def __init__(self, registry: Registry, attention: Attention, renderer: Renderer, driven: DrivenSessions) -> None:
        self._driven = driven
        self._registry = registry
        self._attention = attention
        self._renderer = renderer

    async def page(self, request: Request) -> Response:
        return await self._renderer.page("session.html", **self._context(request))

    async def fragment(self, request: Request) -> Response:
        return await self._renderer.page("session/all.html", **self._context(request))

    async def event(self, request: Request) -> Response:
        session = self._session(request)
        event = event_at(self._registry, session, params.whole_number(request, "seq"))
        if event is None:
            raise HTTPException(404, "this event is no longer in the log")
        return await self._renderer.page("session/body.html", event=event, cwd=session.state.cwd)

    async def diffs(self, request: Request) -> Response:
        session = self._session(request)
        edits, older = edits_of(self._registry, session, request.query_params.get("file", ""))
        return await self._renderer.page("session/diffs.html", session=session, edits=edits, older=older)

    def _session(self, request: Request) -> Session:
        session = self._registry.opened(request.path_params["id"])
        if session is None:
            raise HTTPException(404, f"no session has the id {request.path_params['id'][:128]!r}")
        return session

    def _context(self, request: Request) -> dict[str, Any]:
        registry, session = self._registry, self._session(request)
        show, at = request.query_params.get("show") or "all", params.whole_number(request, "at")
        if show not in FILTERS:
            raise HTTPException(422, f"'show' must be one of {', '.join(FILTERS)}")
        held = [seq for name in ("first", "last") if (seq := params.whole_number(request, name))]
        card = Card(registry, self._attention.family(session))
        review = Review(registry, card)
        try:
            window = window_of(session.log, show, at)
            kept = unchanged(session.log, window, request.query_params.get("cursor", ""), held)
        except OSError as error:
            raise HTTPException(503, f"the log cannot be read just now: {error.strerror}") from None
        driven = self._driven.open_session(session.id)
        return {
            "driven": driven and {"app": driven.record.app_name, "is_in_turn": driven.turn is not None},
            "now": registry.clock(),
            "session": session,
            "parent": registry.get(session.parent) if session.parent else None,
            "card": card,
            "review": review,
            "window": window,
            "kept": kept,
            "read": partial(event_at, registry, session),
            "cursor": session.log.cursor(),
            "show": show,
        }
