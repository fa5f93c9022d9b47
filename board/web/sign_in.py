"""Signs the owner's browser in with a one-time link. The code is in the link's fragment, which no server logs."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse

from board.engine.access import LINK_SECONDS, SIGN_IN_SECONDS, Access
from board.store.tokens import TokenError
from board.system.assets import asset_folder
from board.web.guards import cookie_name
from board.web.replies import JSON, daemon_of, read_json
from board.web.scopes import CHALLENGE, caller_of

_NO_STORE = {"cache-control": "no-store"}


def new_link_path(access: Access) -> str:
    return f"/sign-in#{access.new_link_code()}"


async def post_link(request: Request) -> JSON:
    return JSON({"path": new_link_path(daemon_of(request).access)}, headers=_NO_STORE)


async def get_page(request: Request) -> FileResponse:
    return FileResponse(asset_folder("static") / "sign-in.html", headers=_NO_STORE)


async def get_status(request: Request) -> JSON:
    return JSON({"mayAct": caller_of(request).may("admin")}, headers=_NO_STORE)


async def post_code(request: Request) -> JSON:
    given = await read_json(request)
    if type(given) is not dict or type(given.get("code")) is not str:
        raise HTTPException(422, 'send {"code": "…"}, the part of the link that follows #')
    caller = caller_of(request)
    is_reading_open = caller.name is None and caller.may("read")
    try:
        made = daemon_of(request).access.sign_in(given["code"], with_cookie=not is_reading_open)
    except TokenError as error:
        raise HTTPException(507, str(error)) from None
    if made is None:
        detail = f"this link has been used, or is over {LINK_SECONDS // 60} minutes old: run `board open` for a new one"
        raise HTTPException(401, detail, CHALLENGE)
    reply = JSON({"key": made.key}, headers=_NO_STORE)
    if made.cookie:
        is_secure = request.headers.get("origin", "").startswith("https:")
        name = cookie_name(request.headers["host"])
        reply.set_cookie(name, made.cookie, SIGN_IN_SECONDS, secure=is_secure, httponly=True, samesite="lax")
    return reply
