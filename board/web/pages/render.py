"""Renders templates, and lists the functions that a template may call."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from board.agents.catalog import source_title
from board.model.context import percent_full
from board.model.event_codes import KINDS, lines_changed, result_of
from board.model.identity import chip
from board.model.jsontext import encode
from board.model.limits import NEARLY_USED_PERCENT, window_name
from board.model.long_text import LONG_TEXT_CHARS
from board.model.pane import pane_name
from board.model.text import byte_size, counted, escape_controls, head_and_tail, plain, plain_request, terminal_text
from board.queries.results.headroom import BUDGET_TITLES
from board.system.assets import asset_folder
from board.web.backend import backend_of
from board.web.pages import formatting
from board.web.scopes import CALLER

if TYPE_CHECKING:
    from jinja2 import Environment

_TURN_SECONDS = 0.02


async def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """A thread renders it, since one step can take long: compiling a template, or marking up a long message."""
    may_read = CALLER in request.scope and request.scope[CALLER].may("read")
    context["storage_problems"] = backend_of(request).storage_problems() if may_read else []
    pieces, chunks = _pieces(backend_of(request).is_team, template, context), []
    while chunk := await asyncio.get_running_loop().run_in_executor(_rendering_thread(), _next_chunk, pieces):
        chunks.append(chunk)
    return HTMLResponse(b"".join(chunks), status, {"cache-control": "no-store"})


@functools.cache
def _rendering_thread() -> ThreadPoolExecutor:
    """Only one, because the Markdown parser keeps state. Pages take turns in it."""
    return ThreadPoolExecutor(1, "render")


def _pieces(is_team: bool, template: str, context: dict[str, object]) -> Iterator[str]:
    yield from _environment(is_team).get_template(template).generate(context)


def _next_chunk(pieces: Iterator[str]) -> bytes:
    """Empty at the end of the page."""
    taken, ends_at = [], time.monotonic() + _TURN_SECONDS
    for piece in filter(None, pieces):
        taken.append(piece)
        if time.monotonic() > ends_at:
            break
    return "".join(taken).encode()


async def error_page(request: Request, error: HTTPException) -> HTMLResponse:
    status, headers = error.status_code, error.headers or {}
    if status != HTTPStatus.UNAUTHORIZED:
        heading = HTTPStatus(status).phrase.capitalize()
        retry_after = headers.get("retry-after") if request.method == "GET" else None
        response = await render(
            request, "error.html", status, heading=heading, detail=error.detail, retry_after=retry_after
        )
    elif backend_of(request).is_team:
        query = request.scope["query_string"].decode("latin-1")
        asked_for = quote(request.scope["path"]) + (query and f"?{query}")
        response = await render(request, "team-sign-in.html", status, next_page=asked_for, problem=None)
    else:
        response = await render(request, "signed-out.html", status)
    response.headers.update(headers)
    return response


def _readable(value: object) -> object:
    """Cleans every string that a template prints. A value that a script or form sends back stays exact with `|e`."""
    return plain(value) if type(value) is str else value


def _json_text(value: object) -> str:
    """An event's extra fields can add up to many megabytes, which no page should carry."""
    text = encode(value).decode()
    return head_and_tail(text) if len(text) > LONG_TEXT_CHARS else text


@functools.cache
def _environment(is_team: bool) -> "Environment":
    # Imported at the first page, because jinja2 and pygments would add a tenth to the time of a restart.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from board.web.pages import approval, markup

    environment = Environment(
        loader=FileSystemLoader(asset_folder("templates")),
        autoescape=True,
        finalize=_readable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: list[Callable[..., object]] = [
        *(formatting.duration, formatting.money, formatting.compact, formatting.relative_path),
        *(plain, plain_request, escape_controls, terminal_text, formatting.strip_markdown),
        *(formatting.sparkline_path, formatting.split_subagents),
        *(markup.code, markup.file_code, markup.diff_lines, markup.code_spans),
        *(approval.reveal_hidden, approval.changed_lines, approval.screen_lines),
        *(counted, lines_changed, byte_size, chip, pane_name, source_title),
        *(percent_full, window_name),
    ]
    environment.filters.update({function.__name__: function for function in filters})
    environment.filters.update(
        markdown=markup.Markdown(),
        result=lambda event: result_of(event).name.lower(),
        json_text=_json_text,
    )
    environment.globals.update(link=formatting.link, session_link=formatting.session_link, KINDS=KINDS)
    environment.globals.update(BUDGET_TITLES=BUDGET_TITLES, NEARLY_USED_PERCENT=NEARLY_USED_PERCENT)
    environment.globals.update(is_team=is_team, waited_for="its owner" if is_team else "you")
    return environment
