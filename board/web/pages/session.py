"""One session's page, `/s/{id}`, and the fragments that the open page fetches."""

import shlex

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.queries.interface import EVENT_FILTERS, WindowRequest
from board.web import params
from board.web.backend import backend_of, queries_of
from board.web.pages.formatting import link
from board.web.pages.render import render


async def page(request: Request) -> Response:
    return await _render(request, "session.html", is_linked=True)


async def fragment(request: Request) -> Response:
    return await _render(request, "session/all.html", is_linked="linked" in request.query_params)


async def event_body(request: Request) -> Response:
    queries, session_id = queries_of(request), request.path_params["id"]
    row = await queries.row(session_id)
    event = await queries.event(session_id, params.whole_number(request, "seq") or 0)
    if event is None:
        raise HTTPException(404, "this event is no longer in the log")
    return await render(request, "session/body.html", event=event, cwd=row["cwd"])


async def diffs(request: Request) -> Response:
    session_id = request.path_params["id"]
    edits, older = await queries_of(request).file_edits(session_id, request.query_params.get("file", ""))
    return await render(request, "session/diffs.html", session_id=session_id, edits=edits, older=older)


async def _render(request: Request, template: str, is_linked: bool) -> Response:
    queries, session_id = queries_of(request), request.path_params["id"]
    review = await queries.review(session_id)
    wanted = WindowRequest(
        show=params.one_of(request, "show", EVENT_FILTERS),
        around=params.whole_number(request, "at"),
        known_ends=[seq for name in ("first", "last") if (seq := params.whole_number(request, name))],
        known_cursor=request.query_params.get("cursor", ""),
        is_linked=is_linked,
    )
    window = await queries.window(session_id, wanted)
    return await render(
        request,
        template,
        now=queries.now(),
        limits=await queries.limits(),
        review=review,
        filter_link=lambda name, value: link("/history", **{name: value}),
        family=review.family,
        window=window,
        show=window.show,
        driven=backend_of(request).driver_of(session_id),
        forget_command=shlex.join(["board", "forget", *["--"] * session_id.startswith("-"), session_id]),
    )
