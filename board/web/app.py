"""An ordinary board's application: every route, behind the guards."""

import asyncio

from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from board.daemon import Daemon
from board.model.forwarding import PATH as FORWARD_PATH
from board.web import diagnostics, otlp, posting
from board.web.guards import Guards
from board.web.scopes import CALLER, requires
from board.web.shared_routes import application, listing_route, reading_routes


def _first_routes(daemon: Daemon) -> list[BaseRoute]:
    """What agents wait for, and what a program asks a board that has just started."""
    return [
        requires("post", Route("/api/events", posting.PostEvents(daemon), methods=["POST"])),
        requires("post", Route("/api/agents", posting.post_agent, methods=["POST"])),
        requires("post", Route("/hooks/{cli}", posting.post_hook, methods=["POST"])),
        requires("post", Route("/hooks/{cli}/status-line", posting.post_status_line, methods=["POST"])),
        # A CLI that is exiting hangs up at once, and its unread body would be dropped while the rest is imported.
        *(requires("post", route) for route in otlp.routes()),
        requires("nothing", Route("/healthz", diagnostics.get_health)),
    ]


def routes(daemon: Daemon) -> list[BaseRoute]:
    """Every route. Their modules are imported only here, since they would make a start a tenth longer."""
    from board.web import (
        approving,
        driving,
        forwarded,
        forwarding,
        marks,
        reading,
        sign_in,
        summaries,
        terminal,
        upkeep,
    )

    return [
        *_first_routes(daemon),
        requires("post", Route("/hooks/{cli}/permission", approving.ask_owner, methods=["POST"])),
        requires("post", Route(FORWARD_PATH, forwarded.post_batch, methods=["POST"])),
        requires("post", Route(FORWARD_PATH, forwarded.get_holdings)),
        *reading_routes(),
        requires("read", Route("/api/approvals", approving.list_questions)),
        requires("admin", Route("/api/approvals/{id}", approving.post_answer, methods=["POST"])),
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
        requires("read", Route("/api/file-activity", reading.get_file_activity)),
        requires("read", Route("/ui/process", reading.get_process)),
        requires("read", Route("/api/limits", reading.get_limits)),
        requires("read", Route("/api/budgets", reading.get_budgets)),
        requires("read", Route("/api/doctor", diagnostics.get_findings)),
        requires("admin", Route("/ui/acknowledge-losses", diagnostics.acknowledge_losses, methods=["POST"])),
        requires("run", Route("/sessions", driving.post_session, methods=["POST"])),
        requires("run", Route("/sessions", driving.list_sessions)),
        requires("run", Route("/sessions/{id}", driving.get_session)),
        requires("run", Route("/sessions/{id}", driving.delete_session, methods=["DELETE"])),
        requires("run", Route("/sessions/{id}/turn", driving.post_turn, methods=["POST"])),
        requires("run", Route("/run", driving.post_run, methods=["POST"])),
        requires("run", Route("/files", driving.post_file, methods=["POST"])),
        requires("admin", Route("/ui/s/{id}/stop", driving.stop_as_owner, methods=["POST"])),
        requires("admin", Route("/ui/s/{id}/close", driving.close_as_owner, methods=["POST"])),
        requires("read", Route("/openapi.json", diagnostics.get_openapi)),
        requires("nothing", Route("/sign-in", sign_in.get_page)),
        requires("nothing", Route("/ui/sign-in", sign_in.post_code, methods=["POST"])),
        requires("nothing", Route("/ui/sign-in", sign_in.get_status)),
        requires("admin", Route("/ui/forwarding", forwarding.post_reload, methods=["POST"])),
        requires("admin", Route("/ui/forwarding/preview", forwarding.get_preview)),
        requires("admin", Route("/ui/sign-in-links", sign_in.post_link, methods=["POST"])),
        requires("read", Route("/api/status", summaries.get_status)),
        requires("read", Route("/ui/groups", summaries.get_groups)),
        requires("mark", Route("/api/sessions/{id}", marks.patch_session, methods=["PATCH"])),
        requires("mark", Route("/ui/tagged-runs", marks.post_tagged_run, methods=["POST"])),
        requires("mark", Route("/ui/seen", marks.mark_seen, methods=["POST"])),
        requires("mark", Route("/ui/dismiss", marks.dismiss, methods=["POST"])),
        requires("mark", Route("/ui/restore", marks.restore, methods=["POST"])),
    ]


def create_app(daemon: Daemon, exposed_as: str | None = None) -> ASGIApp:
    """`exposed_as` is the value of `--host`, if that is not a loopback address."""
    return Guards(create_unguarded_app(daemon), daemon, exposed_as)


def create_unguarded_app(daemon: Daemon) -> ASGIApp:
    """For commands that answer requests in their own process. It has no guards, so it must never listen on a socket."""
    first_app = application(daemon, [*_first_routes(daemon), listing_route()], lambda _: daemon.running())
    whole_app: ASGIApp | None = None
    building = asyncio.Lock()
    post_events = posting.PostEvents(daemon)

    async def until_whole(scope: Scope, receive: Receive, send: Send) -> None:
        """The whole application is built in a thread, at the first request that none of the first routes takes."""
        nonlocal whole_app
        if scope["type"] == "lifespan":
            await first_app(scope, receive, send)
        elif any(route.matches(scope)[0] is Match.FULL for route in first_app.routes):
            daemon.first_requests += 1
            try:
                await first_app(scope, receive, send)
            finally:
                daemon.first_requests -= 1
        else:
            async with building:
                whole_app = whole_app or application(daemon, await asyncio.to_thread(routes, daemon))
            await whole_app(scope, receive, send)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's middleware and routing would cost as much as storing the event does.
        is_post = scope.get("path") == "/api/events" and scope["method"] == "POST" and scope[CALLER].may("post")
        await (post_events if is_post else whole_app or until_whole)(scope, receive, send)

    return dispatch
