"""The pages. Routes under `/ui/` serve the page's own scripts, and may change in any release."""

from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from board.daemon import Daemon
from board.queries.attention import Attention
from board.system.assets import asset_folder
from board.web.pages.detail import Detail
from board.web.pages.overview import Overview
from board.web.pages.owner import Owner
from board.web.pages.records import Records
from board.web.pages.render import Renderer
from board.web.pages.ui_stream import UiStream


class _Assets(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """Without this a browser would keep the last version's scripts after an upgrade."""
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response


def routes(daemon: Daemon) -> list[BaseRoute]:
    attention, renderer = Attention(daemon.registry), Renderer()
    overview, detail = (
        Overview(daemon, attention, renderer),
        Detail(daemon.registry, attention, renderer, daemon.driven),
    )
    owner = Owner(daemon.registry, attention)
    return [
        Route("/", overview.page),
        Route("/s/{id}", detail.page),
        Route("/api/sessions/{id}", owner.retitle, methods=["PATCH"]),
        Route("/ui/stream", UiStream(daemon, attention).stream),
        Route("/ui/board", overview.fragment),
        Route("/ui/s/{id}", detail.fragment),
        Route("/ui/s/{id}/event", detail.event),
        Route("/ui/s/{id}/diffs", detail.diffs),
        Route("/ui/seen", owner.mark_seen, methods=["POST"]),
        Route("/ui/dismiss", owner.dismiss, methods=["POST"]),
        Route("/ui/restore", owner.restore, methods=["POST"]),
        *Records(daemon, renderer).routes(),
        Mount("/static", _Assets(directory=asset_folder("static"))),
    ]


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.url.path.startswith(("/api/", "/hooks/"))


async def error_page(error: HTTPException) -> Response:
    heading = HTTPStatus(error.status_code).phrase.capitalize()
    response = await Renderer().page("error.html", error.status_code, heading=heading, detail=error.detail)
    response.headers.update(error.headers or {})
    return response
