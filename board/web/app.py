"""The application: every route, behind the guards."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from board.daemon import Daemon
from board.web import pages, posting, reading, stream
from board.web.guards import Guards
from board.web.replies import REFUSALS, failure, refusal


def routes(daemon: Daemon) -> list[BaseRoute]:
    return [
        Route("/api/events", posting.PostEvents(daemon), methods=["POST"]),
        Route("/api/agents", posting.post_agent, methods=["POST"]),
        Route("/hooks/{cli}", posting.post_hook, methods=["POST"]),
        Route("/api/sessions", reading.list_sessions),
        Route("/api/sessions/{id}", reading.get_session),
        Route("/api/sessions/{id}/events", reading.get_events),
        Route("/api/stream", stream.get_stream),
        Route("/api/usage", reading.get_usage),
        Route("/api/doctor", reading.get_findings),
        Route("/healthz", reading.get_health),
        *pages.routes(daemon),
    ]


def create_app(daemon: Daemon) -> ASGIApp:
    return Guards(create_unguarded_app(daemon), daemon.config.server.allowed_hosts)


def create_unguarded_app(daemon: Daemon) -> ASGIApp:
    """For a command that the owner runs on the home itself. It must never be put on a socket."""
    app = Starlette(
        routes=routes(daemon),
        exception_handlers={**dict.fromkeys(REFUSALS, _refuse), Exception: _apologise},
        lifespan=lambda _: daemon.running(),
    )
    app.state.daemon = daemon
    post_events = posting.PostEvents(daemon)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's middleware and routing would cost as much as storing the event does.
        is_post = scope.get("path") == "/api/events" and scope["method"] == "POST"
        await (post_events if is_post else app)(scope, receive, send)

    return dispatch


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.detail in ("Not Found", "Method Not Allowed"):
        allowed = (error.headers or {}).get("Allow")
        error.detail = f"this route takes {allowed}, not {request.method}" if allowed else "there is no such route"
    if isinstance(error, HTTPException) and pages.wants_page(request):
        return await pages.error_page(error)
    return refusal(error)


async def _apologise(request: Request, error: Exception) -> Response:
    return failure(500, f"the board has a fault ({type(error).__name__}); its terminal shows where")
