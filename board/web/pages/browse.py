"""The History, Search, Usage and Report pages. Each has a form of filters above results that a script refreshes."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from board.model.outcome import OUTCOMES
from board.model.status import STATUSES
from board.queries.results.search import Hit
from board.queries.search_syntax import MAX_QUERY_CHARS, SearchTerms
from board.web import params
from board.web.backend import backend_of, queries_of
from board.web.pages import report, usage
from board.web.pages.formatting import link, session_link
from board.web.pages.render import render

_ROWS_PER_PAGE = 50
_SESSIONS_PER_SEARCH_PAGE = 20
_HITS_PER_SESSION = 3
_MAX_MARKS = 8
_MAX_MARK_CHARS = 200
_MAX_FILTER_OPTIONS = 200

_ContextOf = Callable[[Request], Awaitable[dict[str, object]]]


def routes() -> list[Route]:
    pages = {"history": _history, "search": _search, "usage": usage.context, "report": report.context}
    return [route for name, results_context in pages.items() for route in _routes(name, results_context)]


def _routes(name: str, results_context: _ContextOf) -> list[Route]:
    """The whole page, and the fragment with only its results."""

    async def context(request: Request) -> dict[str, object]:
        backend, query = backend_of(request), request.query_params
        given = {key: query.getlist(key) for key in query if key != "cursor" and query[key]}
        is_complete, progress = backend.has_all_history, backend.progress  # an import may end while the query runs
        results = await results_context(request)
        return {
            "name": name,
            "max_query_chars": MAX_QUERY_CHARS,
            "now": backend.queries.now(),
            "limits": await backend.queries.limits(),
            "has_owners": await backend.queries.has_owners(),
            "query": query,
            "link_with": lambda path=f"/{name}", **changes: link(path, **given | changes),
            "filter_link": lambda filter_name, value: link(f"/{name}", **given | {filter_name: [value]}),
            "active_filters": {key: one for key, one in params.filter_parameters(request).items() if key != "q"},
            "is_incomplete": not is_complete or bool(results.get("unindexed")),
            "progress": progress,
            **results,
        }

    async def page(request: Request) -> Response:
        options = await queries_of(request).filter_values(_MAX_FILTER_OPTIONS) | {
            "status": list(STATUSES),
            "outcome": list(OUTCOMES),
        }
        # A date field cannot hold `7d` or a number of seconds. The list of active filters shows those.
        days = {
            key: day for key in ("since", "until") if params.DATE.fullmatch(day := request.query_params.get(key, ""))
        }
        return await render(
            request, "browse.html", 200, **await context(request), filter_options=options, filter_days=days
        )

    async def fragment(request: Request) -> Response:
        return await render(request, "browse/results.html", 200, **await context(request))

    return [Route(f"/{name}", page), Route(f"/ui/{name}", fragment)]


async def _history(request: Request) -> dict[str, object]:
    queries = queries_of(request)
    listing = await queries.list_sessions(params.page_filters(request), _ROWS_PER_PAGE, params.list_cursor(request))
    return {
        "rows": listing.rows,
        "changes": await queries.changes(row["id"] for row in listing.rows),
        "total": listing.total,
        "next_cursor": params.encode_cursor(listing.next),
        "is_filtered": bool(params.filter_parameters(request)),
    }


async def _search(request: Request) -> dict[str, object]:
    queries, session_id = queries_of(request), request.query_params.get("session", "")
    within = (await queries.rows([session_id])).get(session_id)
    hits_per_session = None if within else _HITS_PER_SESSION
    is_typing = bool(request.query_params.get("typing"))
    search = params.search(request, is_unfinished=is_typing, hits_per_session=hits_per_session)
    search = search._replace(filters=params.filters(request, is_page=True))
    results = await queries.search(search if within else search._replace(limit=_SESSIONS_PER_SEARCH_PAGE))
    hits: dict[str, list[Hit]] = {}
    for hit in results.hits:
        hits.setdefault(hit.session.id, []).append(hit)
    return {
        "groups": [(row, hits[row["id"]]) for row in (await queries.rows(hits)).values()],
        "hits_per_session": hits_per_session,
        "hit_link": lambda hit: _hit_link(hit, search.terms),
        "has_words": bool(search.terms.expression),
        "within": within,
        "next_cursor": params.encode_cursor(results.next),
        "unindexed": results.unindexed,
        "total": await queries.count_sessions(),
    }


def _hit_link(hit: Hit, terms: SearchTerms) -> str:
    """static/matches.js marks each `mark` in the event, and scrolls to the first of them that it finds."""
    if hit.is_in_title:
        return session_link(hit.session.id)
    phrases = [*(spellings[0] for spellings in terms.texts), *terms.paths]
    texts = [hit.snippet.match, *(" ".join(phrase.words) for phrase in phrases)]
    marks = {text.lower(): text[:_MAX_MARK_CHARS] for text in texts if text}
    return session_link(hit.session.id, at=hit.seq, mark=list(marks.values())[:_MAX_MARKS])
