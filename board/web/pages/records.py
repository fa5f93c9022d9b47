"""The pages that look back: History, Search and Usage. Each is a form of filters over a part that stays current."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from board.daemon import Daemon
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.identity import chip
from board.model.status import STATUSES
from board.queries.rows import row_of
from board.queries.search import Hit
from board.web import params
from board.web.pages.overview import Choice
from board.web.pages.render import Renderer
from board.web.pages.spending import spending_context
from board.web.pages.wording import link
from board.web.reading import listing_of
from board.web.searching import results_of

_ROWS_A_PAGE = 50
_HITS_A_SESSION = 3
_MOST_OFFERED = 200

_Context = Callable[[Request], Awaitable[dict[str, Any]]]


class Records:
    def __init__(self, daemon: Daemon, renderer: Renderer) -> None:
        self._daemon = daemon
        self._registry = daemon.registry
        self._renderer = renderer

    def routes(self) -> list[BaseRoute]:
        pages = {"history": self._history, "search": self._search, "usage": self._usage}
        return [route for name, context in pages.items() for route in self._routes_of(name, context)]

    def _routes_of(self, name: str, own_context: _Context) -> list[BaseRoute]:
        async def context(request: Request) -> dict[str, Any]:
            query = request.query_params
            given = {key: query.getlist(key) for key in query if key != "cursor" and query[key]}
            return {
                "name": name,
                "now": self._registry.clock(),
                "query": query,
                "here": lambda path=f"/{name}", **changes: link(path, **given | changes),
                "is_behind": not (self._daemon.is_all_searchable if name == "search" else self._daemon.has_all_history),
                "progress": self._daemon.progress,
            } | await own_context(request)

        async def page(request: Request) -> Response:
            return await self._renderer.page("records.html", **await context(request), offers=_offers(self._registry))

        async def fragment(request: Request) -> Response:
            return await self._renderer.page("records/live.html", **await context(request))

        return [Route(f"/{name}", page), Route(f"/ui/{name}", fragment)]

    async def _history(self, request: Request) -> dict[str, Any]:
        registry, choice = self._registry, Choice.of(request)
        admits = (lambda session: choice.admits_alone(registry, session)) if choice.given else None
        sessions, total, following = listing_of(request, admits, _ROWS_A_PAGE)
        rows = [(row_of(registry, session), session.log.stats) for session in sessions]
        return {"rows": rows, "total": total, "following": following, "is_filtered": bool(choice.given)}

    async def _search(self, request: Request) -> dict[str, Any]:
        registry, within = self._registry, self._registry.get(request.query_params.get("session", ""))
        most = None if within else _HITS_A_SESSION
        results = await results_of(request, is_unfinished=True, most_a_session=most)
        groups: dict[Session, list[Hit]] = {}
        for hit in results.hits:
            groups.setdefault(hit.session, []).append(hit)
        return {
            "groups": [(row_of(registry, session), hits) for session, hits in groups.items()],
            "most": most,
            "within": within and row_of(registry, within),
            "following": results.next and params.cursor_for(results.next),
            "unindexed": self._daemon.index.sessions_behind,
            "total": registry.total(),
        }

    async def _usage(self, request: Request) -> dict[str, Any]:
        return spending_context(self._registry, request)


def _offers(registry: Registry) -> dict[str, list[str]]:
    """What each filter can be set to: the values of the latest sessions."""
    values: dict[str, dict[str | None, None]] = {name: {} for name in ("project", "agent", "model", "source", "task")}
    for session in registry.newest_first():
        who = session.identity
        values["project"][session.project] = values["source"][session.state.source] = None
        values["model"][chip(session.model)] = None
        values["agent"][who and (who.name or who.agent_id)] = values["task"][who and who.task] = None
    offers = {name: sorted([*filter(None, seen)][:_MOST_OFFERED], key=str.casefold) for name, seen in values.items()}
    return offers | {"status": list(STATUSES)}
