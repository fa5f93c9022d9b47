"""The routes that give rows and timelines as JSON."""

import itertools
from collections.abc import Callable
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board import __version__
from board.daemon_health import daemon_findings
from board.engine.registry import place_of
from board.engine.session import Session
from board.queries.export.spreadsheet import usage_csv
from board.queries.rows import row_of
from board.queries.usage import GROUPINGS, usage_report
from board.store.log import Page
from board.web import params
from board.web.replies import JSON, daemon_of, download

MOST_EVENTS = 5000
MOST_ROWS = 5000


def session_of(request: Request, *, with_timeline: bool = False) -> Session:
    registry = daemon_of(request).registry
    session_id = request.path_params["id"]
    session = None if with_timeline else registry.get(session_id)
    session = session or registry.opened(session_id)
    if session is None:
        raise HTTPException(404, f"no session has the id {session_id[:128]!r}; GET /api/sessions lists them")
    return session


def page_of(request: Request) -> tuple[Session, Page]:
    """The part of a timeline that `limit`, `before` and `around` ask for."""
    limit = params.limit(request, 200, MOST_EVENTS)
    before, around = params.whole_number(request, "before"), params.whole_number(request, "around")
    if before is not None and around is not None:
        raise HTTPException(422, "give 'before' or 'around', not both")
    for tries_left in (1, 0):
        session = session_of(request, with_timeline=True)
        try:
            return session, session.log.page(limit, before, around)
        except KeyError:
            raise HTTPException(404, f"this session has no event with the seq {around}") from None
        except OSError as error:
            if not tries_left:
                raise HTTPException(503, f"the log cannot be read just now: {error.strerror}") from None
    raise AssertionError


def listing_of(
    request: Request, admits: Callable[[Session], bool] | None, limit: int
) -> tuple[list[Session], int, str | None]:
    """The page of sessions after the request's cursor, how many are admitted in all, and the next cursor."""
    registry, cursor = daemon_of(request).registry, params.place_in_cursor(request)
    if admits:
        admitted = list(filter(admits, registry.newest_first()))
        total, rest = len(admitted), (session for session in admitted if not cursor or place_of(session) < cursor)
        sessions = list(itertools.islice(rest, limit + 1))
    else:
        total, sessions = registry.total(), list(itertools.islice(registry.newest_first(cursor), limit + 1))
    return sessions[:limit], total, params.cursor_for(place_of(sessions[limit - 1])) if len(sessions) > limit else None


async def list_sessions(request: Request) -> JSON:
    registry, filters = daemon_of(request).registry, params.filters(request)
    admits = partial(filters.admit, registry) if filters else None
    sessions, total, following = listing_of(request, admits, params.limit(request, 200, MOST_ROWS))
    return JSON({"sessions": [row_of(registry, session) for session in sessions], "total": total, "next": following})


async def get_session(request: Request) -> JSON:
    return JSON(row_of(daemon_of(request).registry, session_of(request)))


async def get_events(request: Request) -> JSON:
    session, page = page_of(request)
    return JSON({"events": page.events, "offset": page.offset, "count": page.total, "cursor": session.log.cursor()})


async def get_usage(request: Request) -> Response:
    by, form = params.one_of(request, "by", GROUPINGS), params.one_of(request, "format", ("json", "csv"))
    report = usage_report(daemon_of(request).registry, by, params.filters(request))
    if form == "csv":
        return Response(usage_csv(by, report["rows"]), media_type="text/csv", headers=download(f"usage-by-{by}.csv"))
    return JSON(report | {"caughtUp": daemon_of(request).has_all_history})


async def get_findings(request: Request) -> JSON:
    return JSON({"findings": [finding._asdict() for finding in daemon_findings(daemon_of(request))]})


async def get_health(request: Request) -> JSON:
    return JSON({"ok": True, "version": __version__, "caughtUp": daemon_of(request).caught_up})
