"""The routes by which another board forwards its sessions to this one."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.model.receiving import YOU, unpack
from board.store.tokens import BROWSER
from board.system.home import Home
from board.system.time_slice import in_thread
from board.web import params
from board.web.replies import daemon_of, read_body
from board.web.scopes import CHALLENGE, caller_of

_HOW = "run `board token create NAME --scope post` on this board's machine, and give the sender that token"


async def post_batch(request: Request) -> Response:
    daemon, owner = daemon_of(request), _owner(request)
    batch = await in_thread(unpack, await read_body(request.scope, request.receive), daemon.registry.masker)
    _refuse_own(daemon.home, batch.home)
    reply = await daemon.forwarded.receive(owner, batch)
    if daemon.options.fsync_always:
        await daemon.sync()
    return _answer(reply)


async def get_holdings(request: Request) -> Response:
    owner, (home, after) = _owner(request), params.holdings_page(request)
    _refuse_own(daemon_of(request).home, home)
    return _answer(await daemon_of(request).forwarded.holdings(owner, home, after))


def _owner(request: Request) -> str:
    caller = caller_of(request)
    if caller.token_hash is None or caller.name is None or caller.name == BROWSER:
        raise HTTPException(401, f"forwarding needs a named token, whose name becomes the owner: {_HOW}", CHALLENGE)
    # On loopback, any token may post. But what is forwarded with a token bears its name.
    token = daemon_of(request).access.tokens.find(caller.token_hash)
    if token is None or {"post", "admin"}.isdisjoint(token.scopes):
        raise HTTPException(403, f"the token {caller.name} does not have the scope post: {_HOW}")
    if caller.name.casefold() == YOU.casefold():
        raise HTTPException(403, f"a token named {caller.name} would label forwarded sessions as your own: {_HOW}")
    return caller.name


def _refuse_own(home: Home, sending_home: str) -> None:
    from board.forward.settings import home_id, own_key  # not needed for a start

    if home.forwarding_key.exists() and sending_home == home_id(own_key(home)):
        raise HTTPException(409, "a board cannot forward to itself")


def _answer(message: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(message), media_type="application/json")
