"""A server's link to the database: a pool of connections, and one more that listens for changes.

Work on the database runs in threads, so neither it nor the decoding of its rows holds up the event loop.
"""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

import psycopg
from psycopg_pool import ConnectionPool

from board.engine.change_sets import Subscription
from board.queries.interface import ANYTHING
from board.team import schema
from board.team.announcing import SESSIONS_CHANNEL, TOKENS_CHANNEL
from board.team.connecting import (
    Connection,
    DatabaseDown,
    SetupError,
    checked_address,
    connected,
    failing_as_down,
    set_up,
)

logger = logging.getLogger(__name__)
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # it would repeat one outage for every connection

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

POOL_SIZE = 10
_RETRY_SECONDS = 0.25
_PING_SECONDS = 2
_PATIENCE_SECONDS = 3


class Database:
    """While the listener has no connection, every call fails at once with DatabaseDown."""

    def __init__(self, url: str) -> None:
        """Raises SetupError for a bad address."""
        self.address = checked_address(url)
        self.failure: str | None = "the server has not connected to the team's database yet"
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            self.address,
            # Without prepared statements, each query is planned for its own values.
            kwargs={"autocommit": True, "prepare_threshold": None},
            configure=set_up,
            min_size=1,
            max_size=POOL_SIZE,
            timeout=_PATIENCE_SECONDS,
            reconnect_timeout=1,  # the pool's pauses double, so after a long outage it would be slow to try again
            open=False,
        )
        self._threads = ThreadPoolExecutor(POOL_SIZE, "database")
        self._had_schema = False
        self._running: set[asyncio.Future[Any]] = set()
        self._subscribers: dict[str, dict[Subscription, str | None]] = {SESSIONS_CHANNEL: {}, TOKENS_CHANNEL: {}}
        """For each channel, its subscriptions, each with the one session that it follows."""

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator["Database"]:
        """Waits for one attempt to connect and migrate, and raises its SetupError.

        If the database did not answer, `failure` says why, and the attempts go on in the background.
        """
        first_attempt: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        listener = asyncio.create_task(self._keep_listening(first_attempt))
        try:
            await first_attempt
            yield self
        finally:
            listener.cancel()
            await asyncio.wait([listener])
            self._fail("the server is stopping")
            self._threads.shutdown(wait=False, cancel_futures=True)
            await asyncio.to_thread(self._pool.close, 1)

    async def run(self, work: Callable[[Connection, *Arguments], T], *arguments: *Arguments) -> T:
        """Calls `work` in a thread with a connection, which commits each statement outside `transaction()`."""
        if self.failure:
            raise DatabaseDown(self.failure)
        loop = asyncio.get_running_loop()
        return await self.while_up(loop.run_in_executor(self._threads, self._with_connection, work, *arguments))

    async def while_up(self, work: Awaitable[T]) -> T:
        """Gives the work up once the database is found to be down, since one that hangs would keep it for minutes."""
        job = asyncio.ensure_future(work)
        self._running.add(job)
        try:
            return await job
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            raise DatabaseDown(self.failure or "the link to the team's database was lost") from None
        finally:
            self._running.discard(job)

    async def fetch(self, query: str, values: Sequence[Any] | Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
        """The rows of one statement."""
        return await self.run(lambda connection: connection.execute(query, values).fetchall())

    def subscribe(self, session_id: str | None = None) -> contextlib.AbstractContextManager[Subscription]:
        """As `Queries.subscribe`. A subscriber to all sessions must also handle ANYTHING."""
        return self._subscribed(SESSIONS_CHANNEL, session_id)

    def subscribe_to_revocations(self) -> contextlib.AbstractContextManager[Subscription]:
        """A change means that some token or sign-in may have ended. The subscriber looks its own up again."""
        return self._subscribed(TOKENS_CHANNEL, None)

    @contextlib.contextmanager
    def _subscribed(self, channel: str, only: str | None) -> Iterator[Subscription]:
        subscription = Subscription(only)
        self._subscribers[channel][subscription] = only
        try:
            yield subscription
        finally:
            del self._subscribers[channel][subscription]

    def _with_connection(self, work: Callable[[Connection, *Arguments], T], *arguments: *Arguments) -> T:
        with failing_as_down(), self._pool.connection() as connection:
            try:
                return work(connection, *arguments)
            finally:
                if connection.broken:  # whatever closed it has probably closed the idle ones too
                    self._pool.drain()

    async def _keep_listening(self, first_attempt: asyncio.Future[None]) -> None:
        while True:
            try:
                await asyncio.to_thread(self._prepare)
                with failing_as_down():
                    await self._listen(first_attempt)
            except (SetupError, DatabaseDown, psycopg.Error) as error:
                if not first_attempt.done() and not isinstance(error, DatabaseDown):
                    first_attempt.set_exception(error)
                    return
                if self.failure is None:
                    logger.warning("%s", error)
                    self._wake_all(SESSIONS_CHANNEL)  # an open page then asks again, and learns of the outage
                self._fail(str(error))
            if not first_attempt.done():
                first_attempt.set_result(None)
            await asyncio.sleep(_RETRY_SECONDS)

    def _prepare(self) -> None:
        """The database that answers after an outage may be an old backup, or an empty one that is about to get one."""
        with connected(self.address) as connection:
            schema.prepare(connection, may_create=not self._had_schema)
        self._had_schema = True

    async def _listen(self, first_attempt: asyncio.Future[None]) -> None:
        """Returns if another server has migrated the schema."""
        async with await psycopg.AsyncConnection.connect(self.address, autocommit=True) as connection:
            await self._ask(connection, f"LISTEN {SESSIONS_CHANNEL}; LISTEN {TOKENS_CHANNEL}")
            self._pool.open()
            await asyncio.to_thread(self._pool.drain)  # its connections are from before the outage
            self.failure = None
            if first_attempt.done():
                logger.info("The team's database answers again.")
            else:
                first_attempt.set_result(None)
            self._wake_all(SESSIONS_CHANNEL)
            self._wake_all(TOKENS_CHANNEL)
            while await (await self._ask(connection, schema.VERSION_QUERY)).fetchone() == (schema.VERSION,):
                async for notification in connection.notifies(timeout=_PING_SECONDS):
                    for changed in notification.payload.split(" "):
                        for subscription in self._subscribers[notification.channel]:
                            subscription.notify(changed)

    async def _ask(self, connection: psycopg.AsyncConnection[Any], statement: str) -> psycopg.AsyncCursor[Any]:
        """Raises DatabaseDown if no answer comes. To cancel the statement instead would wait for the database again."""
        answer = asyncio.ensure_future(connection.execute(statement))
        try:
            await asyncio.wait([answer], timeout=_PATIENCE_SECONDS)
        finally:
            if is_late := not answer.done():
                with socket.socket(fileno=os.dup(connection.fileno())) as link:
                    link.shutdown(socket.SHUT_RDWR)
                await asyncio.gather(answer, return_exceptions=True)
        if is_late:
            raise DatabaseDown("the team's database has stopped answering")
        return answer.result()

    def _wake_all(self, channel: str) -> None:
        for subscription, only in self._subscribers[channel].items():
            subscription.notify(only or ANYTHING)

    def _fail(self, reason: str) -> None:
        self.failure = reason
        for job in self._running:
            job.cancel()
