"""Signs a browser in with a pasted token, and out again. The browser keeps only a cookie, which can only read."""

import re
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from board.engine.access import SIGN_IN_SECONDS
from board.team import sign_ins, tokens
from board.team.connecting import DatabaseDown
from board.web.pages.render import render
from board.web.replies import read_as_sent
from board.web.scopes import CHALLENGE
from board.web.team.guards import COOKIE, caller_with, database_down, team_of

_MAX_FORM_BYTES = 32 << 10
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
"""A browser takes `//` and `/\\` as the start of another host's address."""
_UNKNOWN = "This token is unknown or revoked. Paste all of it: it starts with `board_`."
_CANNOT_READ = "This token can only send sessions. Ask for one with the scope `read`."


async def get_page(request: Request) -> Response:
    return await _form(request, 200, "/", None)


async def post_token(request: Request) -> Response:
    form, database = await _read_form(request), team_of(request).database
    next_page = form["next"] if _OWN_PAGE.fullmatch(form.get("next", "")) else "/"
    try:
        token = await database.run(tokens.find, form.get("token", "").strip())
        if token and not caller_with(token).may("read"):
            return await _form(request, 403, next_page, _CANNOT_READ)
        secret = await database.run(sign_ins.add, token.hash) if token else None
        if secret is None:
            return await _form(request, 401, next_page, _UNKNOWN)
        await _end_sign_in(request)
    except DatabaseDown:
        raise database_down() from None
    reply = RedirectResponse(next_page, 303, {"cache-control": "no-store"})
    # Under Strict, a browser would not send the cookie with a link that is opened from another app.
    reply.set_cookie(COOKIE, secret, SIGN_IN_SECONDS, secure=_is_tls(request), httponly=True, samesite="lax")
    return reply


async def post_sign_out(request: Request) -> Response:
    await _end_sign_in(request)
    reply = RedirectResponse("/sign-in", 303)
    reply.delete_cookie(COOKIE, secure=_is_tls(request), httponly=True, samesite="lax")
    return reply


async def _end_sign_in(request: Request) -> None:
    if secret := request.cookies.get(COOKIE):
        await team_of(request).database.run(sign_ins.end, secret)


async def _form(request: Request, status: int, next_page: str, problem: str | None) -> Response:
    page = await render(request, "team-sign-in.html", status, next_page=next_page, problem=problem)
    page.headers.update(CHALLENGE if status == 401 else {})
    return page


async def _read_form(request: Request) -> dict[str, str]:
    """Anybody may send this form, so it has a far lower limit than other bodies."""
    body = await read_as_sent(request, _MAX_FORM_BYTES, "this is too long for a sign-in: send only the token")
    return dict(parse_qsl(body.decode(errors="replace")))


def _is_tls(request: Request) -> bool:
    if origin := request.headers.get("origin"):
        return origin.startswith("https:")
    return request.url.scheme == "https"
