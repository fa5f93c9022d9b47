"""Builds rows, and lists the sessions that match a filter."""

import functools
import itertools
import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from board.engine.registry import Registry, place_of
from board.engine.session import Session
from board.model.identity import Identity, chip, is_model_called
from board.model.outcome import TurnOutcome, open_question, outcome_of
from board.model.tags import split_tags
from board.queries.forwarded import agent_names
from board.queries.interface import FILTERS_WITH_OPTIONS, LOCAL_HOST, Filters
from board.queries.local import forwarded
from board.queries.local.context import context_of
from board.queries.local.verdicts import changes_of, verdict_of
from board.queries.local.warnings import Warnings, damage_warnings
from board.queries.results.rows import ListCursor, Listing, Row, SessionName
from board.queries.totals import token_counts
from board.store.active_periods import was_active
from board.store.ledger import Tally, total
from board.system.time_slice import in_slices

_NO_IDENTITY = Identity()
_YOU = "You"
"""As a value of the `agent` filter, the sessions that a person opened."""


class Rows:
    """Builds rows from what the registry keeps in memory, without reading a log."""

    def __init__(self, registry: Registry, warnings: Warnings) -> None:
        self._registry = registry
        self._warnings = warnings

    def row(self, session: Session) -> Row:
        registry = self._registry
        if summary := forwarded.summary_of(registry, session):
            return forwarded.row_of(registry, session, summary)
        state, status = session.state, registry.status_of(session)
        identity, model, last = session.identity or _NO_IDENTITY, session.model, state.last
        live_since = session.live.since if session.live else None
        own = with_subagents = self._tally(session)
        if subagents := registry.descendants(session):
            with_subagents = total([own, *map(self._tally, subagents)])
        family = [session, *subagents]
        verdict = verdict_of(family)
        return {
            "id": session.id,
            "label": session.label,
            "agentId": identity.agent_id,
            "agentName": identity.name,
            "agentModel": model,
            "task": identity.task,
            "chip": chip(model),
            "status": status.status,
            "outcome": outcome_of(state, status.status),
            "running": status.summary if status.status == "working" else None,
            "waitingFor": status.summary if status.status == "waiting" else None,
            "question": None if session.live else open_question(state, status.status),
            "count": state.count,
            "started": state.started_at if state.count else live_since,
            "last": state.last_at if state.count else live_since,
            "lastKind": last.value["kind"] if last else None,
            "lastSummary": last.value["summary"] if last else None,
            "title": registry.title(session),
            "parent": session.parent,
            "source": state.source,
            "host": state.host,
            "tmux": None if status.status == "ended" else registry.root_of(session).pane,
            "cwd": state.cwd,
            "project": session.project,
            "branch": state.branch,
            "tags": registry.marks.tags_of(session.id),
            "ticket": ticket_of(registry, session),
            "owner": None,
            "tests": None if verdict is None or verdict.result == "none" else verdict.result,
            "files": changes_of(family).files,
            "usage": token_counts(own),
            "cost": own.cost,
            "unpriced": own.unpriced,
            "approximate": own.approximate,
            "context": context_of(session, registry.ledger),
            "withSubagents": {
                "usage": token_counts(with_subagents),
                "cost": with_subagents.cost,
                "unpriced": with_subagents.unpriced,
                "approximate": with_subagents.approximate,
            },
            "warnings": self._warnings.of(session, status, registry.clock()) + damage_warnings(session),
        }

    async def rows(self, sessions: Sequence[Session]) -> list[Row]:
        """A session that is forgotten meanwhile is left out."""
        return [self.row(session) async for session in in_slices(sessions) if session.exists]

    async def listing(self, filters: Filters, limit: int, cursor: ListCursor | None) -> Listing:
        registry = self._registry
        if filters:
            matching = await registry.select(functools.partial(matches, registry, filters))
            end = bisect_left(matching, cursor, key=place_of) if cursor else len(matching)
            count, sessions = len(matching), matching[max(0, end - limit - 1) : end][::-1]
        else:
            count, sessions = registry.total(), list(itertools.islice(registry.newest_first(cursor), limit + 1))
        next_cursor = place_of(sessions[limit - 1]) if len(sessions) > limit else None
        return Listing(await self.rows(sessions[:limit]), count, next_cursor)

    async def filter_values(self, limit: int) -> dict[str, list[str]]:
        seen: dict[str, dict[str | None, None]] = {name: {} for name in FILTERS_WITH_OPTIONS}
        tags: dict[str, str] = {}
        async for session in self._registry.newest_first_in_slices():
            seen["project"][session.project] = seen["source"][session.source] = None
            for model in (session.model, *session.models):
                seen["model"][chip(model)] = None
            seen["agent"][next(iter(_agent_names(session)), None)] = seen["task"][session.task] = None
            seen["ticket"][ticket_of(self._registry, session)] = seen["branch"][session.branch] = None
            seen["host"][session.host or LOCAL_HOST] = None
            seen["owner"][session.owner] = None
            for tag in self._registry.marks.tags_of(session.id):
                seen["tag"][tags.setdefault(tag.casefold(), tag)] = None
        if seen["host"].keys() == {LOCAL_HOST}:
            seen["host"].clear()  # there is nothing to choose between
        values = {name: sorted([*filter(None, found)][:limit], key=str.casefold) for name, found in seen.items()}
        if _YOU in seen["agent"]:
            values["agent"] = [_YOU, *(name for name in values["agent"] if name != _YOU)]
        return values

    def _tally(self, session: Session) -> Tally:
        return total(self._registry.ledger.by_model(session.id).values())


def name_of(registry: Registry, session: Session) -> SessionName:
    return SessionName(session.id, session.label, registry.title(session), session.project)


def names_of(registry: Registry, session_ids: Iterable[str]) -> dict[str, SessionName]:
    """Unknown ids are left out."""
    return {session.id: name_of(registry, session) for session in filter(None, map(registry.get, session_ids))}


def ticket_of(registry: Registry, session: Session) -> str | None:
    """A subagent works on its root's ticket. Its own task and branch count only where the root has none."""
    if session.forwarded:
        return session.forwarded.summary.ticket
    return (registry.root_of(session).own_ticket if session.parent else None) or session.own_ticket


def outcome_now(registry: Registry, session: Session) -> TurnOutcome | None:
    if session.forwarded:
        return session.forwarded.summary.outcome
    return outcome_of(session.state, registry.status_of(session).status)


def tags_with_root(registry: Registry, session: Session) -> list[str]:
    """The tags under which a session counts: its own, and for a subagent also its root's."""
    own = registry.marks.tags_of(session.id)
    inherited = registry.marks.tags_of(registry.root_of(session).id) if session.parent else []
    return split_tags(inherited + own) if inherited and own else inherited or own


def matches(registry: Registry, filters: Filters, session: Session) -> bool:
    return (
        ((filters.since is None and filters.until is None) or _was_active(session, filters.since, filters.until))
        and (not filters.source or session.source in filters.source)
        and (not filters.agent or not filters.agent.isdisjoint(_agent_names(session)))
        and (not filters.model or _used_model(session, filters.model))
        and (not filters.project or _is_in_project(registry, session, filters.project))
        and (not filters.task or session.task in filters.task)
        and (not filters.tag or any(tag.casefold() in filters.tag for tag in tags_with_root(registry, session)))
        and (not filters.ticket or ticket_of(registry, session) in filters.ticket)
        and (not filters.branch or session.branch in filters.branch)
        and (not filters.host or (session.host or LOCAL_HOST) in filters.host)
        and (not filters.owner or session.owner in filters.owner)
        and (not filters.session or session.id in filters.session)
        and (not filters.status or registry.status_of(session).status in filters.status)
        and (not filters.outcome or outcome_now(registry, session) in filters.outcome)
        and (not filters.words or _has_words(registry, filters.words, session))
    )


def _agent_names(session: Session) -> list[str]:
    """What the `agent` filter knows the session by, the best name first. Of an unknown sender it knows nothing."""
    if session.forwarded:
        return agent_names(session.forwarded.record.owner, session.forwarded.summary)
    identity = session.identity
    if identity is None:
        return []
    return list(
        filter(None, (_YOU, identity.name) if identity.agent_id is None else (identity.name, identity.agent_id))
    )


def _was_active(session: Session, since: float | None, until: float | None) -> bool:
    since, until = since or 0, math.inf if until is None else until
    if session.forwarded:
        summary = session.forwarded.summary
        periods = [(summary.last_active, summary.last_active), *summary.active_periods]
        return since < until and any(last >= since and first < until for first, last in periods)
    if session.live and since <= session.live.since < until:
        return True
    first, last = session.state.started_at, session.state.last_at
    if first is None or last is None or last < since or first >= until:
        return False
    return first >= since or last < until or was_active(session.log.stats.active_periods, since, until)


def _used_model(session: Session, names: frozenset[str]) -> bool:
    return any(is_model_called(model, names) for model in (session.model, *session.models))


def _is_in_project(registry: Registry, session: Session, names: frozenset[str]) -> bool:
    project = registry.projects.of(session)
    return project is not None and project.is_called(names)


def _has_words(registry: Registry, words: tuple[str, ...], session: Session) -> bool:
    facts = (session.branch, session.source, session.task or session.state.task, *session.models)
    texts = (session.id, session.label, registry.title(session), session.project, session.model, session.owner, *facts)
    marks = (ticket_of(registry, session), *tags_with_root(registry, session))
    text = "\n".join(filter(None, (*texts, *marks))).casefold()
    return all(word in text for word in words)
