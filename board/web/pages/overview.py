"""The board: `/`, and the part of it that an open page fetches again when something changes."""

import itertools
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from board.daemon import Daemon
from board.engine.registry import Registry
from board.engine.session import Session
from board.queries.attention import Attention
from board.queries.rows import Filters
from board.web import params
from board.web.pages.cards import Card
from board.web.pages.render import Renderer
from board.web.pages.wording import link

_EARLIER_STEP = 15
_MOST_EARLIER = 600
_MOST_DONE = 50
_PROJECTS_OFFERED = 8
_FILTER_NAMES = ("q", "project", "model", "source", "agent", "task", "session", "status", "since", "until")


@dataclass(frozen=True)
class Choice:
    """The filters in the URL: the API's, and `q` for words."""

    given: dict[str, list[str]]
    filters: Filters
    words: list[str]

    @classmethod
    def of(cls, request: Request) -> "Choice":
        query = request.query_params
        given = {name: values for name in _FILTER_NAMES if (values := list(filter(None, query.getlist(name))))}
        return cls(given, params.filters(request), query.get("q", "").casefold().split())

    def admits(self, registry: Registry, root: Session) -> bool:
        if not self.given:
            return True
        return any(self.admits_alone(registry, member) for member in (root, *registry.descendants(root)))

    def admits_alone(self, registry: Registry, session: Session) -> bool:
        return self.filters.admit(registry, session) and self._has_words(registry, session)

    def toggling(self, name: str, value: str) -> str:
        """The link to this choice with one value added or taken away."""
        return link("/", **self.given | {name: sorted({value} ^ set(self.given.get(name, ())))})

    def _has_words(self, registry: Registry, session: Session) -> bool:
        if not self.words:
            return True
        facts = (session.state.branch, session.state.source, session.state.task)
        texts = (session.id, session.label, registry.title(session), session.project, session.model, *facts)
        text = "\n".join(filter(None, texts)).casefold()
        return all(word in text for word in self.words)


class Overview:
    def __init__(self, daemon: Daemon, attention: Attention, renderer: Renderer) -> None:
        self._daemon = daemon
        self._attention = attention
        self._renderer = renderer

    async def page(self, request: Request) -> Response:
        return await self._renderer.page("board.html", **self._context(request))

    async def fragment(self, request: Request) -> Response:
        return await self._renderer.page("board/groups.html", **self._context(request))

    def _context(self, request: Request) -> dict[str, Any]:
        registry, choice = self._daemon.registry, Choice.of(request)
        wanted = min(params.whole_number(request, "earlier", least=1) or _EARLIER_STEP, _MOST_EARLIER)
        current = self._attention.current()
        groups: dict[str, list[Card]] = {"needs": [], "working": [], "done": [], "dismissed": []}
        needs_elsewhere = 0
        for family in current:
            if choice.admits(registry, family.root):
                groups["dismissed" if family.is_dismissed else family.group].append(Card(registry, family))
            elif family.group == "needs" and not family.is_dismissed:
                needs_elsewhere += 1
        placed = {family.root for family in current}
        history = (root for root in self._attention.roots() if root not in placed and choice.admits(registry, root))
        earlier = list(itertools.islice(history, wanted + 1))
        has_more = len(earlier) > wanted and wanted < _MOST_EARLIER
        latest = (session.project for session in itertools.islice(registry.newest_first(), 300))
        projects = dict.fromkeys(filter(None, (*sorted(family.root.project or "" for family in current), *latest)))
        return {
            "now": registry.clock(),
            "groups": groups | {"earlier": [Card(registry, self._attention.family(root)) for root in earlier[:wanted]]},
            "most_done": _MOST_DONE,
            "needs_elsewhere": needs_elsewhere,
            "more": link("/", **choice.given, earlier=wanted + 3 * _EARLIER_STEP) if has_more else None,
            "choice": choice,
            "projects": sorted({*itertools.islice(projects, _PROJECTS_OFFERED), *choice.filters.project}),
            "is_empty": registry.total() == 0,
            "address": str(request.base_url).rstrip("/"),
            "progress": self._daemon.progress,
        }
