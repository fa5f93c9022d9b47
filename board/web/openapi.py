"""`GET /openapi.json`. The description is kept as YAML, whose anchors spare it from repeating itself."""

from starlette.requests import Request

from board import __version__
from board.system.assets import asset_folder
from board.web.replies import JSON


def get_description(request: Request) -> JSON:
    import yaml  # few runs need it

    description = yaml.safe_load((asset_folder("static") / "openapi.yaml").read_bytes())
    del description["x-parts"]
    description["info"]["version"] = __version__
    return JSON(description)
