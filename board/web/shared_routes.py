"""The part of the application that an ordinary board and a team's have in common: the routes that read, and errors."""

import os

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import PathLike, StaticFiles
from starlette.types import Lifespan, Scope

from board.queries.interface import NoSuchSession, NotFound, Unreadable
from board.system.assets import asset_folder
from board.web import reading
from board.web.backend import Backend
from board.web.replies import REFUSALS, refusal
from board.web.scopes import all_declared, requires

RETRY_SOON = {"retry-after": "2"}


class _StaticFiles(StaticFiles):
    """Static files that a browser revalidates on each use, so that it never runs old scripts after an upgrade."""

    def file_response(
        self, full_path: PathLike, stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        response = super().file_response(full_path, stat_result, scope, status_code)
        response.headers["cache-control"] = "no-cache"
        return response


def listing_route() -> BaseRoute:
    return requires("read", Route("/api/sessions", reading.list_sessions))


def reading_routes() -> list[BaseRoute]:
    """These need nothing but a `Backend`. The pages are imported only here, so that a start need not wait for them."""
    from board.web import stream
    from board.web.pages import browse, overview, session

    return [
        listing_route(),
        requires("read", Route("/api/sessions/{id}", reading.get_session)),
        requires("read", Route("/api/sessions/{id}/events", reading.get_events)),
        requires("read", Route("/api/sessions/{id}/export", reading.get_export)),
        requires("read", Route("/api/stream", stream.get_stream)),
        requires("read", Route("/api/search", reading.get_hits)),
        requires("read", Route("/api/usage", reading.get_usage)),
        requires("read", Route("/api/report", reading.get_report)),
        requires("read", Route("/", overview.page)),
        requires("read", Route("/ui/board", overview.fragment)),
        requires("read", Route("/ui/limits", overview.limits)),
        requires("read", Route("/ui/storage", overview.storage)),
        requires("read", Route("/s/{id}", session.page)),
        requires("read", Route("/ui/s/{id}", session.fragment)),
        requires("read", Route("/ui/s/{id}/event", session.event_body)),
        requires("read", Route("/ui/s/{id}/diffs", session.diffs)),
        requires("read", Route("/ui/stream", stream.get_ui_stream)),
        *(requires("read", route) for route in browse.routes()),
        # The sign-in page loads these files before anyone has signed in.
        requires("nothing", Mount("/static", _StaticFiles(directory=asset_folder("static")))),
    ]


def application(backend: Backend, routes: list[BaseRoute], lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    """It has no guards yet."""
    app = Starlette(
        routes=all_declared(routes),
        exception_handlers={**dict.fromkeys((*REFUSALS, NotFound, Unreadable), refuse), Exception: _internal_error},
        lifespan=lifespan,
    )
    app.state.backend = backend
    return app


async def refuse(request: Request, error: Exception) -> Response:
    """A page for a browser, and JSON for a program."""
    if isinstance(error, HTTPException) and error.detail in ("Not Found", "Method Not Allowed"):
        allowed = (error.headers or {}).get("Allow")
        error.detail = f"this route takes {allowed}, not {request.method}" if allowed else "there is no such route"
    is_api = request.scope["path"].startswith(("/api/", "/hooks/", "/v1/"))
    if isinstance(error, NotFound):
        hint = "; GET /api/sessions lists them" if is_api and isinstance(error, NoSuchSession) else ""
        error = HTTPException(404, f"{error}{hint}")
    elif isinstance(error, Unreadable):
        error = HTTPException(503, str(error), RETRY_SOON)
    if isinstance(error, HTTPException) and not is_api and "text/html" in request.headers.get("accept", ""):
        from board.web.pages.render import error_page

        return await error_page(request, error)
    return refusal(error)


async def _internal_error(request: Request, error: Exception) -> Response:
    fault = HTTPException(500, f"the board has a fault ({type(error).__name__}); its terminal shows where")
    return await refuse(request, fault)
