"""The application: every route, behind the guards."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from board.daemon import Daemon
from board.web import (
    approving,
    driving,
    exporting,
    openapi,
    pages,
    posting,
    reading,
    searching,
    sign_in,
    stream,
    upkeep,
)
from board.web.guards import Guards
from board.web.needs import CALLER, all_declared, needs, page_defaults
from board.web.replies import REFUSALS, refusal


def routes(daemon: Daemon) -> list[BaseRoute]:
    return [
        needs("post", Route("/api/events", posting.PostEvents(daemon), methods=["POST"])),
        needs("post", Route("/api/agents", posting.post_agent, methods=["POST"])),
        needs("post", Route("/hooks/{cli}", posting.post_hook, methods=["POST"])),
        needs("post", Route("/hooks/claude/permission", approving.ask_for_claude, methods=["POST"])),
        needs("read", Route("/api/approvals", approving.list_questions)),
        needs("admin", Route("/api/approvals/{id}", approving.post_answer, methods=["POST"])),
        needs("read", Route("/api/sessions", reading.list_sessions)),
        needs("read", Route("/api/sessions/{id}", reading.get_session)),
        needs("read", Route("/api/sessions/{id}/events", reading.get_events)),
        needs("read", Route("/api/sessions/{id}/export", exporting.get_export)),
        needs("post", Route("/api/import", exporting.post_import, methods=["POST"])),
        needs("admin", Route("/api/sessions/{id}", upkeep.delete_session, methods=["DELETE"])),
        needs("admin", Route("/api/prune", upkeep.post_prune, methods=["POST"])),
        needs("admin", Route("/api/scrub", upkeep.post_scrub, methods=["POST"])),
        needs("read", Route("/api/stream", stream.get_stream)),
        needs("read", Route("/api/search", searching.get_hits)),
        needs("read", Route("/api/usage", reading.get_usage)),
        needs("read", Route("/api/doctor", reading.get_findings)),
        needs("run", Route("/sessions", driving.post_session, methods=["POST"])),
        needs("run", Route("/sessions", driving.list_sessions)),
        needs("run", Route("/sessions/{id}", driving.get_session)),
        needs("run", Route("/sessions/{id}", driving.delete_session, methods=["DELETE"])),
        needs("run", Route("/sessions/{id}/turn", driving.post_turn, methods=["POST"])),
        needs("run", Route("/run", driving.post_run, methods=["POST"])),
        needs("run", Route("/files", driving.post_file, methods=["POST"])),
        needs("admin", Route("/ui/s/{id}/stop", driving.stop_as_owner, methods=["POST"])),
        needs("admin", Route("/ui/s/{id}/close", driving.close_as_owner, methods=["POST"])),
        needs("nothing", Route("/healthz", reading.get_health)),
        needs("read", Route("/openapi.json", openapi.get_description)),
        needs("nothing", Route("/sign-in", sign_in.get_page)),
        needs("nothing", Route("/ui/sign-in", sign_in.post_code, methods=["POST"])),
        needs("nothing", Route("/ui/sign-in", sign_in.get_standing)),
        needs("admin", Route("/ui/sign-in-links", sign_in.post_link, methods=["POST"])),
        *page_defaults(pages.routes(daemon)),
    ]


def create_app(daemon: Daemon, exposed_as: str | None = None) -> ASGIApp:
    """`exposed_as` is the `--host`, where that is beyond loopback."""
    return Guards(create_unguarded_app(daemon), daemon, exposed_as)


def create_unguarded_app(daemon: Daemon) -> ASGIApp:
    """For a command that the owner runs on the home itself. It must never be put on a socket."""
    app = Starlette(
        routes=all_declared(routes(daemon)),
        exception_handlers={**dict.fromkeys(REFUSALS, _refuse), Exception: _apologise},
        lifespan=lambda _: daemon.running(),
    )
    app.state.daemon = daemon
    post_events = posting.PostEvents(daemon)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's middleware and routing would cost as much as storing the event does.
        is_post = scope.get("path") == "/api/events" and scope["method"] == "POST" and scope[CALLER].may("post")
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
    fault = HTTPException(500, f"the board has a fault ({type(error).__name__}); its terminal shows where")
    return await _refuse(request, fault)
