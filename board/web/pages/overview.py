"""The board page, `/`, and the fragment that an open page fetches again when something changes."""

from starlette.requests import Request
from starlette.responses import Response

from board.agents.catalog import DEFAULT_AGENT
from board.web import params
from board.web.pages.formatting import link
from board.web.pages.render import render
from board.web.replies import daemon_of, queries_of

_EARLIER_STEP = 15
_MAX_EARLIER = 600
_MAX_DONE = 50
_MAX_PROJECT_LINKS = 8


async def page(request: Request) -> Response:
    return await _render(request, "board.html")


async def fragment(request: Request) -> Response:
    return await _render(request, "board/groups.html")


async def _render(request: Request, template: str) -> Response:
    queries, filters, given = queries_of(request), params.page_filters(request), params.filter_parameters(request)
    earlier = min(params.whole_number(request, "earlier", least=1) or _EARLIER_STEP, _MAX_EARLIER)
    overview = await queries.overview(filters, _MAX_DONE, earlier)
    has_more = overview.has_more_earlier and earlier < _MAX_EARLIER

    def toggle_link(name: str, value: str) -> str:
        """The link to this page with one value of a filter added or taken away."""
        return link("/", **given | {name: sorted({value} ^ set(given.get(name, ())))})

    return await render(
        template,
        now=queries.now(),
        overview=overview,
        more_link=link("/", **given, earlier=earlier + 3 * _EARLIER_STEP) if has_more else None,
        filters=filters,
        filter_parameters=given,
        toggle_link=toggle_link,
        projects=sorted({*overview.projects[:_MAX_PROJECT_LINKS], *filters.project}),
        is_empty=await queries.count_sessions() == 0,
        default_agent=DEFAULT_AGENT,
        address=str(request.base_url).rstrip("/"),
        progress=daemon_of(request).progress,
    )
