"""Gives the tags of a `board run --tag` to the sessions that the run's command reports.

Tags are the owner's marks, so no event can carry one: a token that may only post must not set them. `board run` sends
a `TaggedRun` apart from its events, and that may arrive before or after the sessions do.
"""

import contextlib
import logging
from itertools import takewhile
from typing import Annotated

import msgspec

from board.engine.placeholder_rows import SOURCE_NAME
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.tags import checked_tags

logger = logging.getLogger(__name__)

_KEPT_SECONDS = 30 * 24 * 60 * 60
_UNENDED_SECONDS = 24 * 60 * 60
"""How long a run is taken to last if it never reports its end, as after a SIGKILL."""
_CLOCK_SLACK_SECONDS = 0.002

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=300)]


class TaggedRun(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """One run, as `board run` sends it at its start and at its end, and as it is stored."""

    id: _Name
    """The id of its placeholder row."""
    tags: list[str]
    agents: Annotated[list[_Name], msgspec.Meta(max_length=2)]
    """Its agent id and its name. Other runs may use them too."""
    own_agent: _Name | None
    """Its agent id, if that was made for this run alone."""
    since: float
    until: float | None
    tagged: list[str] = []
    """The sessions that have got the tags. Each gets them once, so that a tag which the owner removes stays away."""


class RunTags:
    """The tagged runs of the last 30 days."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._table = registry.marks.runs
        self._ids_by_agent: dict[str, set[str]] = {}
        for run in filter(None, map(self._run, self._table)):
            self._index(run)

    def add(self, sent: object) -> None:
        """Raises ValueError for what is no TaggedRun, and OSError if it cannot be stored."""
        registry, run = self._registry, msgspec.convert(sent, TaggedRun)
        run.tags = checked_tags(run.tags, registry.masker)
        known = self._run(run.id)
        run.tagged = known.tagged if known else []
        if known and known.until is not None:
            return  # its start was spooled, and came after its end
        oldest = registry.clock() - _KEPT_SECONDS
        expired = [one.id for one in filter(None, map(self._run, self._table)) if (one.until or one.since) < oldest]
        self._table.update({**dict.fromkeys(expired), run.id: msgspec.to_builtins(run)})
        self._index(run)
        since = run.since - _CLOCK_SLACK_SECONDS
        for session in list(takewhile(lambda one: one.last_active >= since, registry.newest_first())):
            if self.apply_to(session) or session.id == run.id:
                registry.changed(session)

    def apply_to(self, session: Session) -> bool:
        """Tags the session if it is new to a run, and returns whether it did."""
        identity = session.on_disk if self._ids_by_agent and session.is_stored else None
        run_ids = self._ids_by_agent.get(identity.agent_id or "") if identity else None
        if not (identity and run_ids) or session.parent:
            return False
        runs = [run for run in filter(None, map(self._run, run_ids)) if _is_of(run, session, identity.agent_id)]
        run = max(runs, key=lambda run: (run.id == session.id, run.since), default=None)
        if run is None or session.id in run.tagged:
            return False
        marks = self._registry.marks
        try:
            # A placeholder row has shown the run's tags all along, and the owner may have changed them.
            tags = marks.tags_of(session.id) if session.id == run.id else marks.tags_with(session.id, run.tags)
            marks.tags.update({session.id: tags})
            run.tagged.append(session.id)
            self._table.update({run.id: msgspec.to_builtins(run)})
        except OSError as error:
            # The session's events are stored already, so this must not fail them. Its next event tries again.
            logger.warning("the tags of session %r cannot be stored: %s", session.id, error.strerror)
        return True

    def _run(self, run_id: str) -> TaggedRun | None:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(self._table.get(run_id), TaggedRun)
        return None

    def _index(self, run: TaggedRun) -> None:
        for agent in run.agents:
            self._ids_by_agent.setdefault(agent, set()).add(run.id)


def _is_of(run: TaggedRun, session: Session, agent_id: str | None) -> bool:
    """Under an agent id that runs may share, a session must have started or been resumed during the run."""
    state = session.state
    if session.id == run.id or agent_id == run.own_agent:
        return True
    if state.source == SOURCE_NAME:
        return False  # another run's placeholder row
    until = run.since + _UNENDED_SECONDS if run.until is None else run.until
    starts = (state.started_at, state.opened.ts if state.opened else None)
    return any(ts is not None and run.since - _CLOCK_SLACK_SECONDS <= ts <= until for ts in starts)
