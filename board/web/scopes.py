"""Checks each route's scope, which is declared where the route is listed: `requires("read", Route(…))`."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from board.engine.access import NOBODY, Caller, Need
from board.store.tokens import BROWSER
from board.web.backend import Backend

CALLER = "board.caller"
"""The key in the ASGI scope under which the guards leave the caller."""
CHALLENGE = {"www-authenticate": "Bearer"}

_REVOCATION_POLL_SECONDS = 0.2


def requires(need: Need, route: Route | Mount) -> BaseRoute:
    route.app = _ScopeCheck(need, route.app)
    return route


def required_scope(route: BaseRoute) -> Need | None:
    check = getattr(route, "app", None)
    return check.need if isinstance(check, _ScopeCheck) else None


def all_declared(routes: list[BaseRoute]) -> list[BaseRoute]:
    for route in routes:
        if required_scope(route) is None:
            raise TypeError(f'{route} does not say which scope it requires: list it as requires("read", Route(…))')
    return routes


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


class _ScopeCheck:
    """Wraps one route, and refuses a caller who lacks the route's scope."""

    def __init__(self, need: Need, app: ASGIApp) -> None:
        self.need: Need = need
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller: Caller = scope.get(CALLER, NOBODY)
        backend: Backend = scope["app"].state.backend
        if not caller.may(self.need):
            raise (_team_refusal if backend.is_team else _refusal)(caller, self.need)
        if caller.token_hash is None:
            return await self._app(scope, receive, send)
        return await self._until_revoked(backend, scope, receive, send)

    async def _until_revoked(self, backend: Backend, scope: Scope, receive: Receive, send: Send) -> None:
        """Cuts off a streaming reply when its token is revoked. Nothing is sent after the revocation."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle | None = None
        is_event_stream = False

        def check_token() -> None:
            nonlocal timer
            if backend.is_revoked(scope[CALLER]):
                cut.reschedule(loop.time())
            else:
                timer = loop.call_later(_REVOCATION_POLL_SECONDS, check_token)

        async def send_while_valid(message: Message) -> None:
            nonlocal timer, is_event_stream
            if message["type"] == "http.response.start":
                is_event_stream = dict(message["headers"]).get(b"content-type", b"").startswith(b"text/event-stream")
                timer = loop.call_later(_REVOCATION_POLL_SECONDS, check_token)
            elif message.get("more_body") and backend.is_revoked(scope[CALLER]):
                await loop.create_future()  # waits until `check_token` cuts the reply off
            await send(message)

        try:
            async with asyncio.timeout(None) as cut:
                await self._app(scope, receive, send_while_valid)
        except TimeoutError:
            if not cut.expired():
                raise
            # Any other reply is left broken off, so that a client cannot mistake half a download for all of it.
            if is_event_stream:
                await send({"type": "http.response.body"})
        finally:
            if timer:
                timer.cancel()


def _refusal(caller: Caller, need: Need) -> HTTPException:
    scope = "admin" if need == "mark" else need
    token = f"a token from `board token create NAME --scope {scope}` as `Authorization: Bearer`"
    if caller.name in (None, BROWSER):
        advice = f"send {token}" if need in ("post", "run") else f"sign in with `board open`, or send {token}"
        return HTTPException(401, f"you are not signed in for this: {advice}", CHALLENGE)
    return HTTPException(403, f"the token {caller.name} does not have the scope {scope}: send {token}")


def _team_refusal(caller: Caller, need: Need) -> HTTPException:
    token = f"a token from `board team token NAME --scope {need}` as `Authorization: Bearer`"
    if caller.name in (None, BROWSER):
        return HTTPException(401, f"you are not signed in for this: send {token}", CHALLENGE)
    return HTTPException(403, f"the token {caller.name} does not have the scope {need}: send {token}")
