"""The templates, and the functions that they may call."""

from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from board.model.event_codes import KINDS, lines_changed, result_of
from board.model.identity import chip
from board.model.jsontext import encode
from board.model.text import byte_size, counted
from board.system.assets import asset_folder
from board.web.pages import markup, verbatim, wording


def load_templates() -> Environment:
    templates = Environment(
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
    templates.filters.update({function.__name__: function for function in filters})
    templates.filters.update(
        markdown=markup.Markdown(),
        result=lambda event: result_of(event).name.lower(),
        json_text=lambda value: encode(value).decode(),
    )
    templates.globals.update(link=wording.link, session_link=wording.session_link, KINDS=KINDS)
    return templates
