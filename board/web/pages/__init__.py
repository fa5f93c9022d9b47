"""The pages."""

from jinja2 import Environment, FileSystemLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from board.assets import asset_folder
from board.daemon import Daemon
from board.rows import row_of
from board.web.reading import page_of


def routes(daemon: Daemon) -> list[BaseRoute]:
    template = Environment(loader=FileSystemLoader(asset_folder("templates")), autoescape=True).get_template(
        "base.html"
    )

    async def board(request: Request) -> HTMLResponse:
        return HTMLResponse(template.render(rows=[row_of(daemon.registry, s) for s in daemon.registry.live()]))

    async def session(request: Request) -> HTMLResponse:
        found, page = page_of(request)
        return HTMLResponse(template.render(rows=[row_of(daemon.registry, found)], events=page.events))

    return [
        Route("/", board),
        Route("/s/{id}", session),
        Mount("/static", StaticFiles(directory=asset_folder("static"))),
    ]
