"""The routes behind `board forward`. The settings themselves reach the daemon through their file."""

from starlette.requests import Request
from starlette.responses import Response

from board.web import params
from board.web.replies import JSON, daemon_of


async def post_reload(request: Request) -> JSON:
    """Has the daemon take up the settings as they now are, and answers with the status, or null."""
    daemon = daemon_of(request)
    if not daemon.is_forwarding:
        return JSON(None)
    forwarder = await daemon.forwarder()
    forwarder.reload()
    return JSON(forwarder.status())


async def get_preview(request: Request) -> Response:
    from board.forward.settings import Sharing

    share = params.one_of(request, "share", ("all", "numbers"))
    sharing = Sharing("all" if share == "all" else "numbers", tuple(request.query_params.getlist("project")))
    forwarder = await daemon_of(request).forwarder()
    return Response(await forwarder.preview(sharing, request.query_params.get("after", "")), media_type="text/plain")
