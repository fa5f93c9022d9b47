"""The routes that describe the board itself: its health, the findings for `board doctor`, and its API."""

from collections.abc import Iterable

from starlette.requests import Request
from starlette.routing import BaseRoute, Route

from board import __version__
from board.engine.ingest import refusal_of
from board.model.event import JSONObject
from board.system.assets import asset_folder
from board.web.replies import JSON, daemon_of


async def get_health(request: Request) -> JSON:
    return JSON({"ok": True, "version": __version__, "caughtUp": daemon_of(request).caught_up})


async def get_findings(request: Request) -> JSON:
    return JSON({"findings": [finding._asdict() for finding in await daemon_of(request).findings()]})


async def acknowledge_losses(request: Request) -> JSON:
    try:
        daemon_of(request).engine.outages.acknowledge()
    except OSError as error:
        raise refusal_of(error) from None
    return JSON({"ok": True})


def get_openapi(request: Request) -> JSON:
    description = api_description(request.app.routes)
    agent_parameter = description["paths"]["/hooks/{cli}"]["post"]["parameters"][0]
    agent_parameter["schema"] = {"enum": daemon_of(request).hooks.agent_names()}
    return JSON(description)


def api_description(routes: Iterable[BaseRoute]) -> JSONObject:
    """The OpenAPI description of these routes. It is stored as YAML, so that it can share parts through anchors."""
    import yaml  # few runs need it

    description: JSONObject = yaml.safe_load((asset_folder("static") / "openapi.yaml").read_bytes())
    del description["x-parts"]
    description["info"]["version"] = __version__
    served = {(one.path, method.lower()) for one in routes if isinstance(one, Route) for method in one.methods or ()}
    description["paths"] = {
        path: {key: part for key, part in item.items() if key == "parameters" or (path, key) in served}
        for path, item in description["paths"].items()
        if any((path, key) in served for key in item)
    }
    return description
