"""The application: every route, behind the guards."""

import os

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import PathLike, StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from board.daemon import Daemon
from board.queries.interface import NoSuchSession, NotFound, Unreadable
from board.system.assets import asset_folder
from board.web import approving, diagnostics, driving, marks, otlp, posting, reading, sign_in, stream, terminal, upkeep
from board.web.guards import Guards
from board.web.pages import browse, overview, session
from board.web.pages.render import error_page
from board.web.replies import REFUSALS, refusal
from board.web.scopes import CALLER, all_declared, requires


class _StaticFiles(StaticFiles):
    """Static files that a browser revalidates on each use, so that it never runs old scripts after an upgrade."""

    def file_response(
        self, full_path: PathLike, stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        response = super().file_response(full_path, stat_result, scope, status_code)
        response.headers["cache-control"] = "no-cache"
        return response


def routes(daemon: Daemon) -> list[BaseRoute]:
    return [
        requires("post", Route("/api/events", posting.PostEvents(daemon), methods=["POST"])),
        requires("post", Route("/api/agents", posting.post_agent, methods=["POST"])),
        requires("post", Route("/hooks/{cli}", posting.post_hook, methods=["POST"])),
        *(requires("post", route) for route in otlp.routes()),
        requires("post", Route("/hooks/{cli}/permission", approving.ask_owner, methods=["POST"])),
        requires("post", Route("/hooks/{cli}/status-line", posting.post_status_line, methods=["POST"])),
        requires("read", Route("/api/approvals", approving.list_questions)),
        requires("admin", Route("/api/approvals/{id}", approving.post_answer, methods=["POST"])),
        requires("read", Route("/api/sessions", reading.list_sessions)),
        requires("read", Route("/api/sessions/{id}", reading.get_session)),
        requires("read", Route("/api/sessions/{id}/events", reading.get_events)),
        requires("read", Route("/api/sessions/{id}/export", reading.get_export)),
        requires("admin", Route("/api/jump", terminal.jump_to_longest_wait, methods=["POST"])),
        requires("admin", Route("/api/sessions/{id}/jump", terminal.jump, methods=["POST"])),
        requires("admin", Route("/api/sessions/{id}/screen", terminal.get_screen)),
        requires("admin", Route("/api/sessions/{id}/keys", terminal.post_keys, methods=["POST"])),
        requires("admin", Route("/ui/s/{id}/screen", terminal.get_coloured_screen)),
        requires("post", Route("/api/import", posting.post_import, methods=["POST"])),
        requires("admin", Route("/api/sessions/{id}", upkeep.delete_session, methods=["DELETE"])),
        requires("admin", Route("/api/restore", upkeep.post_restore, methods=["POST"])),
        requires("admin", Route("/api/prune", upkeep.post_prune, methods=["POST"])),
        requires("admin", Route("/api/scrub", upkeep.post_scrub, methods=["POST"])),
        requires("read", Route("/api/stream", stream.get_stream)),
        requires("read", Route("/api/search", reading.get_hits)),
        requires("read", Route("/api/file-activity", reading.get_file_activity)),
        requires("read", Route("/ui/process", reading.get_process)),
        requires("read", Route("/api/usage", reading.get_usage)),
        requires("read", Route("/api/limits", reading.get_limits)),
        requires("read", Route("/api/budgets", reading.get_budgets)),
        requires("read", Route("/api/report", reading.get_report)),
        requires("read", Route("/api/doctor", diagnostics.get_findings)),
        requires("run", Route("/sessions", driving.post_session, methods=["POST"])),
        requires("run", Route("/sessions", driving.list_sessions)),
        requires("run", Route("/sessions/{id}", driving.get_session)),
        requires("run", Route("/sessions/{id}", driving.delete_session, methods=["DELETE"])),
        requires("run", Route("/sessions/{id}/turn", driving.post_turn, methods=["POST"])),
        requires("run", Route("/run", driving.post_run, methods=["POST"])),
        requires("run", Route("/files", driving.post_file, methods=["POST"])),
        requires("admin", Route("/ui/s/{id}/stop", driving.stop_as_owner, methods=["POST"])),
        requires("admin", Route("/ui/s/{id}/close", driving.close_as_owner, methods=["POST"])),
        requires("nothing", Route("/healthz", diagnostics.get_health)),
        requires("read", Route("/openapi.json", diagnostics.get_openapi)),
        requires("nothing", Route("/sign-in", sign_in.get_page)),
        requires("nothing", Route("/ui/sign-in", sign_in.post_code, methods=["POST"])),
        requires("nothing", Route("/ui/sign-in", sign_in.get_status)),
        requires("admin", Route("/ui/sign-in-links", sign_in.post_link, methods=["POST"])),
        requires("mark", Route("/api/sessions/{id}", marks.patch_session, methods=["PATCH"])),
        requires("mark", Route("/ui/seen", marks.mark_seen, methods=["POST"])),
        requires("mark", Route("/ui/dismiss", marks.dismiss, methods=["POST"])),
        requires("mark", Route("/ui/restore", marks.restore, methods=["POST"])),
        requires("read", Route("/", overview.page)),
        requires("read", Route("/ui/board", overview.fragment)),
        requires("read", Route("/ui/limits", overview.limits)),
        requires("read", Route("/s/{id}", session.page)),
        requires("read", Route("/ui/s/{id}", session.fragment)),
        requires("read", Route("/ui/s/{id}/event", session.event_body)),
        requires("read", Route("/ui/s/{id}/diffs", session.diffs)),
        requires("read", Route("/ui/stream", stream.get_ui_stream)),
        *(requires("read", route) for route in browse.routes()),
        # The sign-in page loads these files before anyone has signed in.
        requires("nothing", Mount("/static", _StaticFiles(directory=asset_folder("static")))),
    ]


def create_app(daemon: Daemon, exposed_as: str | None = None) -> ASGIApp:
    """`exposed_as` is the value of `--host`, if that is not a loopback address."""
    return Guards(create_unguarded_app(daemon), daemon, exposed_as)


def create_unguarded_app(daemon: Daemon) -> ASGIApp:
    """For commands that answer requests in their own process. It has no guards, so it must never listen on a socket."""
    app = Starlette(
        routes=all_declared(routes(daemon)),
        exception_handlers={**dict.fromkeys((*REFUSALS, NotFound, Unreadable), _refuse), Exception: _internal_error},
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
    is_api = request.scope["path"].startswith(("/api/", "/hooks/", "/v1/"))
    if isinstance(error, NotFound):
        hint = "; GET /api/sessions lists them" if is_api and isinstance(error, NoSuchSession) else ""
        error = HTTPException(404, f"{error}{hint}")
    elif isinstance(error, Unreadable):
        error = HTTPException(503, str(error))
    if isinstance(error, HTTPException) and not is_api and "text/html" in request.headers.get("accept", ""):
        return await error_page(error)
    return refusal(error)


async def _internal_error(request: Request, error: Exception) -> Response:
    fault = HTTPException(500, f"the board has a fault ({type(error).__name__}); its terminal shows where")
    return await _refuse(request, fault)
