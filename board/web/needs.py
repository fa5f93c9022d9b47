"""What each route needs of its caller, declared where the route is listed: `needs("read", Route(…))`."""

import asyncio
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from board.engine.access import NOBODY, Access, Caller, Need
from board.store.tokens import BROWSER

CALLER = "board.caller"
"""The key in the ASGI scope under which the guards leave the caller."""
CHALLENGE = {"www-authenticate": "Bearer"}

_LOOK_FOR_REVOCATION_SECONDS = 0.2


def needs(need: Need, route: Route | Mount) -> BaseRoute:
    route.app = _Gate(need, route.app)
    return route


def page_defaults(routes: Iterable[BaseRoute]) -> list[BaseRoute]:
    """For the page's routes that declare nothing: GET reads, DELETE destroys, and the rest are small changes."""
    routes = list(routes)
    for route in routes:
        if isinstance(route, Route) and route.methods and not need_of(route):
            changes = route.methods - {"GET", "HEAD"}
            needs("admin" if "DELETE" in changes else "mark" if changes else "read", route)
        elif isinstance(route, Mount) and route.path == "/static" and not need_of(route):
            needs("nothing", route)  # the sign-in page is made of these too
    return routes


def need_of(route: BaseRoute) -> Need | None:
    gate = getattr(route, "app", None)
    return gate.need if isinstance(gate, _Gate) else None


def all_declared(routes: list[BaseRoute]) -> list[BaseRoute]:
    for route in routes:
        if need_of(route) is None:
            raise TypeError(f'{route} does not say what it needs: list it as needs("read", Route(…)) or the like')
    return routes


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


class _Gate:
    def __init__(self, need: Need, app: ASGIApp) -> None:
        self.need: Need = need
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller: Caller = scope.get(CALLER, NOBODY)
        if not caller.may(self.need):
            raise _refusal(caller, self.need)
        if caller.token_hash is None:
            return await self._app(scope, receive, send)
        return await self._until_revoked(scope["app"].state.daemon.access, scope, receive, send)

    async def _until_revoked(self, access: Access, scope: Scope, receive: Receive, send: Send) -> None:
        """Cuts a reply that is still streaming when its token goes. Nothing is sent after the revocation."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle | None = None
        is_event_stream = False

        def look() -> None:
            nonlocal timer
            if access.is_revoked(scope[CALLER]):
                cut.reschedule(loop.time())
            else:
                timer = loop.call_later(_LOOK_FOR_REVOCATION_SECONDS, look)

        async def send_while_valid(message: Message) -> None:
            nonlocal timer, is_event_stream
            if message["type"] == "http.response.start":
                is_event_stream = dict(message["headers"]).get(b"content-type", b"").startswith(b"text/event-stream")
                timer = loop.call_later(_LOOK_FOR_REVOCATION_SECONDS, look)
            elif message.get("more_body") and access.is_revoked(scope[CALLER]):
                await loop.create_future()  # until `look` cuts it
            await send(message)

        try:
            async with asyncio.timeout(None) as cut:
                await self._app(scope, receive, send_while_valid)
        except TimeoutError:
            if not cut.expired():
                raise
            # Any other reply is left broken off, so that half a download never passes for a whole one.
            if is_event_stream:
                await send({"type": "http.response.body"})
        finally:
            if timer:
                timer.cancel()


def _refusal(caller: Caller, need: Need) -> HTTPException:
    scope = "admin" if need == "mark" else need
    token = f"a token from `board token create NAME --scope {scope}` as `Authorization: Bearer`"
    if caller.name in (None, BROWSER):
        mend = f"send {token}" if need in ("post", "run") else f"sign in with `board open`, or send {token}"
        return HTTPException(401, f"you are not signed in for this: {mend}", CHALLENGE)
    return HTTPException(403, f"the token {caller.name} does not have the scope {scope}: send {token}")
