"""The first check of every request to a team's board: refuses other sites' pages, and looks the caller up.

Any Host passes. DNS rebinding gains a site nothing here, since every request needs a credential that the site lacks.
"""

import contextlib

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from board.engine.access import NOBODY, Caller
from board.store.tokens import BROWSER, hash_of
from board.team import sign_ins, tokens
from board.team.connecting import DatabaseDown
from board.team.server import TeamServer
from board.web.guards import OTHER_ORIGIN, is_from_other_origin, with_safety_headers
from board.web.replies import failure
from board.web.scopes import CALLER
from board.web.shared_routes import RETRY_SOON, refuse

TOKEN = "board.token"
"""The key in the ASGI scope under which the guards leave the caller's token, if the caller sent one."""
COOKIE = "board-team"
"""It names no port, so that it is the same on every server."""
DOWN = "the team's database does not answer. Members' boards keep what is new, and send it when the database is back"
"""The real cause names the database's host and user, so only the server's log gives it."""

_OPEN_PATHS = ("/static/", "/healthz")
"""These must answer while the database is down, so nobody is looked up for them."""


def team_of(request: Request) -> TeamServer:
    team: TeamServer = request.app.state.backend
    return team


def unknown_token() -> HTTPException:
    detail = "this token is unknown or revoked: `board team token` makes one"
    return HTTPException(401, detail, {"www-authenticate": 'Bearer error="invalid_token"'})


def database_down() -> HTTPException:
    return HTTPException(503, DOWN, RETRY_SOON)


def caller_with(token: tokens.Token) -> Caller:
    scopes = tokens.SCOPES if "admin" in token.scopes else token.scopes
    return Caller(token.name, frozenset(scopes), token.hash)


class TeamGuards:
    """Every request asks the database, so a revocation counts on every server from the next request."""

    def __init__(self, app: Starlette, team: TeamServer) -> None:
        self._app = app
        self._team = team

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        send = with_safety_headers(send)
        if is_from_other_origin(scope["method"], dict(scope["headers"]), _browser_vouches):
            return await failure(403, OTHER_ORIGIN)(scope, receive, send)
        scope["app"] = self._app  # an error page needs it
        request = Request(scope)
        if request.headers.get("x-forwarded-proto", "").lower().startswith("https"):
            scope["scheme"] = "https"
        with contextlib.ExitStack() as held:
            try:
                scope[CALLER] = NOBODY if scope["path"].startswith(_OPEN_PATHS) else await self._caller(request, held)
            except (HTTPException, DatabaseDown) as error:
                reply = await refuse(request, error if isinstance(error, HTTPException) else database_down())
                return await reply(scope, receive, send)
            return await self._app(scope, receive, send)

    async def _caller(self, request: Request, held: contextlib.ExitStack) -> Caller:
        """A credential is watched from before it is looked up, so that no revocation falls between the two."""
        database = self._team.database
        if database.failure:
            raise database_down()
        kind, _, secret = request.headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer" and (secret := secret.strip()):
            held.enter_context(self._team.watching(hash_of(secret)))
            if (token := await database.run(tokens.find, secret)) is None:
                raise unknown_token()
            request.scope[TOKEN] = token
            return caller_with(token)
        if secret := request.cookies.get(COOKIE, ""):
            held.enter_context(self._team.watching(hash_of(secret)))
            if await database.run(sign_ins.is_valid, secret):
                return Caller(BROWSER, frozenset({"read"}), hash_of(secret))
        return NOBODY


def _browser_vouches(headers: dict[bytes, bytes]) -> bool:
    """No page can set this header, and it is right even behind a proxy that changes Host."""
    return headers.get(b"sec-fetch-site") == b"same-origin"
