"""`GET /api/search`."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.model.jsontext import without_surrogates
from board.queries.search import Cursor, Results, Search, find
from board.queries.search_syntax import parse_query
from board.web import params
from board.web.replies import JSON, daemon_of

MOST_HITS = 1000


async def results_of(request: Request, *, is_unfinished: bool = False, most_a_session: int | None = None) -> Results:
    daemon = daemon_of(request)
    query = parse_query(without_surrogates(request.query_params.get("q", "")), is_unfinished=is_unfinished)
    limit, cursor = params.limit(request, 50, MOST_HITS), params.cursor_as(request, Cursor)
    search = Search(query, params.filters(request), limit, cursor, most_a_session)
    try:
        return await find(daemon.index, daemon.registry, search)
    except OSError as error:
        raise HTTPException(503, f"the search index cannot be used just now: {error.strerror}") from None


async def get_hits(request: Request) -> JSON:
    results, daemon = await results_of(request), daemon_of(request)
    hits = [
        {
            "session": session.id,
            "seq": seq,
            "snippet": snippet.text,
            "marks": snippet.marks,
            "ts": event["ts"],
            "kind": event["kind"],
            "label": session.label,
            "title": daemon.registry.title(session),
            "project": session.project,
        }
        for session, seq, event, snippet in results.hits
    ]
    following = results.next and params.cursor_for(results.next)
    return JSON({"hits": hits, "next": following, "caughtUp": daemon.is_all_searchable})
