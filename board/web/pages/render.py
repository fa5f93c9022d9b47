"""Draws templates, in slices short enough that no agent's post waits for a page."""

import asyncio
import functools
import time
from typing import TYPE_CHECKING, Any

from starlette.responses import HTMLResponse

if TYPE_CHECKING:
    from jinja2 import Environment

_SLICE_SECONDS = 0.003


class Renderer:
    @functools.cached_property
    def _templates(self) -> "Environment":
        from board.web.pages.templates import load_templates  # jinja2 and pygments are a tenth of a restart

        return load_templates()

    async def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        pieces = []
        pause_at = time.monotonic() + _SLICE_SECONDS
        for piece in self._templates.get_template(template).generate(context):
            pieces.append(piece)
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE_SECONDS
        return HTMLResponse("".join(pieces), status, {"cache-control": "no-store"})
