"""The board page, `/`, and the fragment that an open page fetches again when something changes."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from board.agents.catalog import default_agent
from board.web import params
from board.web.backend import backend_of, queries_of
from board.web.pages.formatting import link
from board.web.pages.render import render

_EARLIER_STEP = 15
_DONE_STEP = 50
_MAX_IN_GROUP = 600
_PROJECT_PILLS = 6
_MAX_IN_MENU = 5000


async def page(request: Request) -> Response:
    return await _render(request, "board.html")


async def fragment(request: Request) -> Response:
    """The groups or, with `menu`, every value of one filter. Listing those looks at every session, so it is done only
    when the menu is opened."""
    if "menu" not in request.query_params:
        return await _render(request, "board/groups.html")
    name, given = params.one_of(request, "menu", ("project", "model", "owner")), params.filter_parameters(request)
    values = (await queries_of(request).filter_values(_MAX_IN_MENU))[name]
    links = {value: _toggle_link(given, name, value) for value in values}
    return await render(request, "board/menu.html", name=name, links=links, chosen=given.get(name, ()))


async def limits(request: Request) -> Response:
    """The part of every page's header that shows the plans' limits."""
    return await render(request, "limits.html", limits=await queries_of(request).limits())


async def storage(request: Request) -> Response:
    """Every page's banners about events that cannot be stored, or were lost."""
    return await render(request, "storage.html")


async def _render(request: Request, template: str) -> Response:
    queries, filters, given = queries_of(request), params.page_filters(request), params.filter_parameters(request)
    asked = {name: params.whole_number(request, name, least=1) for name in ("done", "earlier")}
    done, earlier = (
        min(asked["done"] or _DONE_STEP, _MAX_IN_GROUP),
        min(asked["earlier"] or _EARLIER_STEP, _MAX_IN_GROUP),
    )
    overview = await queries.overview(filters, done, earlier)

    def more_link(group: str, shown: int, wanted: int) -> str:
        """Past the most rows that a group shows, History has the rest."""
        return link("/", **given | asked | {group: wanted}) if shown < _MAX_IN_GROUP else link("/history", **given)

    return await render(
        request,
        template,
        now=queries.now(),
        overview=overview,
        limits=await queries.limits(),
        more_done_link=more_link("done", done, _MAX_IN_GROUP),
        more_earlier_link=more_link("earlier", earlier, earlier + 3 * _EARLIER_STEP),
        filters=filters,
        filter_parameters=given,
        toggle_link=partial(_toggle_link, given),
        filter_link=lambda name, value: link("/", **given | {name: [value]}),
        projects=_project_pills(overview.projects, filters.project),
        is_empty=await queries.count_sessions() == 0,
        default_agent=default_agent(),
        address=str(request.base_url).rstrip("/"),
        progress=backend_of(request).progress,
        failing_targets=backend_of(request).problems(),
    )


def _toggle_link(given: dict[str, list[str]], name: str, value: str) -> str:
    """The link to this page with one value of a filter added or taken away."""
    return link("/", **given | {name: sorted({value} ^ set(given.get(name, ())))})


def _project_pills(waiting_by_project: dict[str, int], chosen: frozenset[str]) -> dict[str, int]:
    """The first few projects, and every one that waits or is chosen. The menu has the others."""
    pills = {
        name: waiting
        for place, (name, waiting) in enumerate(waiting_by_project.items())
        if place < _PROJECT_PILLS or waiting or name in chosen
    }
    return pills | dict.fromkeys(sorted(chosen - pills.keys()), 0)
