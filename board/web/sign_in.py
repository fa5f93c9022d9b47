"""Signs the owner's browser in with a one-time link. The code is in the link's fragment, which no server logs."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse

from board.engine.access import LINK_SECONDS, PUBLIC_LINK_SECONDS, SIGN_IN_SECONDS
from board.store.tokens import BROWSER, TokenError
from board.system.assets import asset_folder
from board.web.guards import cookie_name
from board.web.replies import JSON, daemon_of, read_json
from board.web.scopes import CHALLENGE, caller_of

_NO_STORE = {"cache-control": "no-store"}
_SPENT = (
    "this link has been used, is too old, or is from before the board last started: "
    "run `board open` for a new one, or `board open --qr` for a phone"
)
# What each word in a User-Agent stands for. The first match counts, since browsers also name the ones they imitate.
_BROWSERS = {
    "Edg": "Edge",
    "OPR/": "Opera",
    "SamsungBrowser/": "Samsung Internet",
    "Firefox/": "Firefox",
    "FxiOS/": "Firefox",
    "Chrome/": "Chrome",
    "CriOS/": "Chrome",
    "Safari/": "Safari",
}
_SYSTEMS = {
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Android": "Android",
    "CrOS": "ChromeOS",
    "Macintosh": "macOS",
    "Windows": "Windows",
    "Linux": "Linux",
}


def link_path(code: str) -> str:
    return f"/sign-in#{code}"


async def post_link(request: Request) -> JSON:
    """Makes a link. With `public` it is for another device, and with `remember` its sign-in outlasts restarts."""
    daemon, caller = daemon_of(request), caller_of(request)
    remember, is_public = (request.query_params.get(name) == "1" for name in ("remember", "public"))
    if remember and caller.name == BROWSER:
        raise HTTPException(403, "a browser cannot have a browser remembered: run `board open --remember`")
    public_url = daemon.config.server.public_url if is_public else None
    if is_public and not public_url:
        raise HTTPException(
            409,
            "the board does not know at which address a phone reaches it: set server.public_url in "
            f'{daemon.home.config}, such as "https://board.example.com", and restart the board',
        )
    seconds = PUBLIC_LINK_SECONDS if is_public else LINK_SECONDS
    code = daemon.access.new_link_code(caller, remember=remember, seconds=seconds)
    return JSON({"path": link_path(code), "publicUrl": public_url, "seconds": seconds}, headers=_NO_STORE)


async def get_page(request: Request) -> FileResponse:
    return FileResponse(asset_folder("static") / "sign-in.html", headers=_NO_STORE)


async def get_status(request: Request) -> JSON:
    return JSON({"mayAct": caller_of(request).may("admin")}, headers=_NO_STORE)


async def post_code(request: Request) -> JSON:
    given = await read_json(request)
    if type(given) is not dict or type(given.get("code")) is not str or type(given.get("oldKey", "")) is not str:
        raise HTTPException(422, 'send {"code": "…"}, the part of the link that follows #')
    caller = caller_of(request)
    is_reading_open = caller.name is None and caller.may("read")
    try:
        made = daemon_of(request).access.sign_in(
            given["code"],
            with_cookie=not is_reading_open,
            device=device_name(request.headers.get("user-agent", "")),
            old_key=given.get("oldKey", ""),
        )
    except TokenError as error:
        raise HTTPException(507, str(error)) from None
    if made is None:
        raise HTTPException(401, _SPENT, CHALLENGE)
    reply = JSON({"key": made.key}, headers=_NO_STORE)
    if made.cookie:
        # Under Strict, a browser would not send the cookie with a link that is opened from another app.
        name = cookie_name(request.headers["host"])
        reply.set_cookie(name, made.cookie, SIGN_IN_SECONDS, secure=_is_tls(request), httponly=True, samesite="lax")
    return reply


def device_name(user_agent: str) -> str | None:
    """A name such as "Safari on iPhone". It is made of the board's own words, never of the sender's."""
    found = (next((table[word] for word in table if word in user_agent), None) for table in (_BROWSERS, _SYSTEMS))
    return " on ".join(filter(None, found)) or None


def _is_tls(request: Request) -> bool:
    if origin := request.headers.get("origin"):
        return origin.startswith("https:")
    return daemon_of(request).config.server.public_url == f"https://{request.headers['host'].lower()}"
