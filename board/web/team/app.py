"""The application of a team's board: the reading routes of an ordinary board, and its own, behind its guards."""

from starlette.requests import Request
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from board import __version__
from board.model.forwarding import PATH
from board.team.server import TeamServer
from board.web.diagnostics import api_description
from board.web.replies import JSON
from board.web.scopes import requires
from board.web.shared_routes import RETRY_SOON, application, reading_routes
from board.web.team import members, sign_in
from board.web.team.guards import DOWN, TeamGuards, team_of


def routes() -> list[BaseRoute]:
    return [
        requires("post", Route(PATH, members.post_batch, methods=["POST"])),
        requires("post", Route(PATH, members.get_holdings)),
        *reading_routes(),
        requires("admin", Route("/api/members/{name}", members.delete_member, methods=["DELETE"])),
        requires("admin", Route("/api/retention", members.get_retention)),
        requires("admin", Route("/api/retention", members.put_retention, methods=["PUT"])),
        requires("nothing", Route("/healthz", _get_health)),
        requires("read", Route("/openapi.json", _get_openapi)),
        requires("nothing", Route("/sign-in", sign_in.get_page)),
        requires("nothing", Route("/sign-in", sign_in.post_token, methods=["POST"])),
        requires("nothing", Route("/sign-out", sign_in.post_sign_out, methods=["POST"])),
    ]


def create_app(team: TeamServer) -> ASGIApp:
    """The caller enters `team.running()` around it."""
    return TeamGuards(application(team, routes()), team)


async def _get_health(request: Request) -> JSON:
    """It asks nothing of the database, so a load balancer may poll it often."""
    if team_of(request).database.failure:
        return JSON({"ok": False, "version": __version__, "caughtUp": False, "detail": DOWN}, 503, RETRY_SOON)
    return JSON({"ok": True, "version": __version__, "caughtUp": True})


def _get_openapi(request: Request) -> JSON:
    description = api_description(request.app.routes)
    description["security"] = [{"token": []}]
    description["paths"]["/healthz"]["get"]["security"] = []
    return JSON(description)
