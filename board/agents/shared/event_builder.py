"""What every transcript's reader keeps for one session: the facts to pass on, and the count of what recurs."""

from collections.abc import Iterable, Iterator

import msgspec

from board.agents.shared.conversation import ranked
from board.agents.shared.project import project_of
from board.model.event import RawEvent
from board.model.revision import Rank, merge


class EventBuilder(msgspec.Struct):
    session: str
    agent_id: str
    """Empty for all but a subagent."""
    parent: str
    context: RawEvent = {}
    """What is known of the session."""
    news: RawEvent = {}
    """The part of the context that no event has carried yet."""
    has_own_title: bool = False
    last_ts: float = 0
    last_event: RawEvent = {}
    occurrences: dict[str, int] = {}

    def learn(self, **values: object) -> None:
        changed = {name: value for name, value in values.items() if value and self.context.get(name) != value}
        self.context = self.context | changed
        self.news = self.news | changed

    def learn_folder(self, cwd: str) -> None:
        """A session's folder is the one that it started in."""
        if cwd and "cwd" not in self.context:
            self.learn(cwd=cwd, facts={"project": project_of(cwd)})

    def retitle(self, title: str, *, by_person: bool) -> Iterator[RawEvent]:
        """A title's line has no time, so it joins the event before it, or else the next."""
        if by_person or not self.has_own_title:
            self.has_own_title = by_person
            self.learn(title=title)
        if self.last_event and "title" in self.news:
            yield self.last_event | {"title": self.news.pop("title")}

    def numbered(self, stem: str, event: RawEvent) -> RawEvent:
        self.occurrences[stem] = self.occurrences.get(stem, 0) + 1
        return event | {"id": f"{stem}-{self.occurrences[stem]}"}

    def complete(self, events: Iterable[RawEvent], ts: float) -> Iterator[RawEvent]:
        """One line's events, made whole. One that names a session is whole already."""
        self.last_ts = ts
        for event in events:
            yield event if "session" in event else self._completed(event, ts)

    def _completed(self, event: RawEvent, ts: float) -> RawEvent:
        facts = {"rank": int(Rank.TRANSCRIPT)} | event.get("facts", {})
        if "kind" not in event:
            return event | {"session": self.session, "facts": facts}
        # Each prompt says it all again, so that the later part of a session stands alone.
        said = self.context if event["kind"] == "prompt" and not self.agent_id else self.news
        self.last_event = {"session": self.session, "id": event["id"], "facts": {"rank": facts["rank"]}}
        self.news = {}
        return merge(said, {"ts": ts} | event | {"session": self.session, "facts": facts})


def given_up(call_ids: Iterable[str], outcome: str) -> list[RawEvent]:
    """Closes calls that got no result. One that turns up after all outranks the guess."""
    return [{"id": call_id} | ranked(Rank.GUESSED_RESULT, outcome=outcome) for call_id in call_ids]
