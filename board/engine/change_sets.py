"""The sets in which the registry notes changed sessions: for subscribers, and for indexes of all sessions."""

import asyncio
from collections.abc import Callable, Iterator
from typing import TypeVar

from board.engine.session import Session
from board.system.time_slice import TimeSlice

T = TypeVar("T")

AT_ONCE = 200
"""An index takes in this many changes within a few milliseconds."""

Refresh = Callable[[int], object]
"""Brings an index up to date with at most so many of its changed sessions."""


class Subscription:
    """Collects the ids of changed sessions for one reader.

    They are kept in a set, so a slow reader cannot make a queue grow.
    """

    def __init__(self, only: str | None) -> None:
        self._only = only
        self._changed: set[str] = set()
        self._wake = asyncio.Event()

    def notify(self, session_id: str) -> None:
        if self._only is None or self._only == session_id:
            self._changed.add(session_id)
            self._wake.set()

    async def changes(self) -> set[str]:
        await self._wake.wait()
        return self.take()

    def take(self) -> set[str]:
        """Like `changes`, but it does not wait."""
        self._wake.clear()
        changed, self._changed = self._changed, set()
        return changed


class ChangeSets:
    """An index takes in all its changes before it answers. After a start those are the whole history, so `catch_up`
    does it beforehand, in slices."""

    def __init__(self) -> None:
        self._sets: list[tuple[set[Session], Refresh | None]] = []

    def track(self, changed: set[Session], refresh: Refresh | None) -> None:
        self._sets.append((changed, refresh))

    def add(self, session: Session) -> None:
        for changed, _ in self._sets:
            changed.add(session)

    async def catch_up(self) -> None:
        time_slice = TimeSlice()
        for changed, refresh in self._sets:
            for _ in range(len(changed) // AT_ONCE):
                if refresh and changed:
                    refresh(AT_ONCE)
                    await time_slice.pause_if_used_up()


def taken(changed: set[T], most: int | None = None) -> Iterator[T]:
    """Removes each item from the set as it is asked for. With None, it goes on until the set is empty."""
    count = 0
    while changed and count != most:
        count += 1
        yield changed.pop()
