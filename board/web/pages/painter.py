"""Draws templates, in slices short enough that no agent's post waits for a page."""

import asyncio
import time
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse

from board.assets import asset_folder
from board.core.identity import chip
from board.core.jsontext import encode
from board.core.text import byte_size, counted
from board.core.traits import KINDS, lines_changed, result_of
from board.web.pages import markup, verbatim, wording

_SLICE_SECONDS = 0.003


class Painter:
    def __init__(self) -> None:
        self._templates = Environment(
            loader=FileSystemLoader(asset_folder("templates")),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        filters: list[Any] = [
            *(wording.duration, wording.money, wording.compact, counted, wording.within, wording.exact),
            *(wording.output, wording.prose, markup.code, markup.file_code, markup.diff_lines),
            *(verbatim.verbatim, verbatim.changed_lines, verbatim.lines_to_read),
            *(lines_changed, byte_size, chip),
        ]
        self._templates.filters.update({function.__name__: function for function in filters})
        self._templates.filters.update(
            markdown=markup.Markdown(),
            result=lambda event: result_of(event).name.lower(),
            json_text=lambda value: encode(value).decode(),
        )
        self._templates.globals.update(link=wording.link, session_link=wording.session_link, KINDS=KINDS)

    async def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        pieces = []
        pause_at = time.monotonic() + _SLICE_SECONDS
        for piece in self._templates.get_template(template).generate(context):
            pieces.append(piece)
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE_SECONDS
        return HTMLResponse("".join(pieces), status, {"cache-control": "no-store"})
