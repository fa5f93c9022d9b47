"""Builds the board's parts for one home, and runs the work that goes on behind the requests."""

import asyncio
import contextlib
import functools
import importlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from board.agents.catalog import AGENTS, worktree_folders
from board.engine.access import Access, Caller
from board.engine.engine import Engine
from board.engine.findings import findings_of
from board.engine.ingest import NotStored
from board.engine.upkeep.forgetting import Forgetter
from board.model.finding import Finding
from board.model.text import counted
from board.queries.interface import Queries
from board.queries.local.queries import LocalQueries
from board.receivers.backlog import FileReceiver, Job, Progress
from board.receivers.driven.records import Driver
from board.receivers.driven.sessions import DrivenSessions
from board.receivers.hooks import Hooks
from board.receivers.spool import Spool
from board.receivers.status_lines import StatusLines
from board.system.config import Config, Retention
from board.system.garbage import GarbageCollector
from board.system.home import Home
from board.system.lock import note_url
from board.system.time_slice import in_thread
from board.system.watch import sleep_until_tick

if TYPE_CHECKING:
    from board.agents.spec import AgentSpec
    from board.forward.forwarder import Forwarder
    from board.notify.notifier import Notifier
    from board.receivers.forwarded import ForwardedReceiver
    from board.receivers.otlp.receiver import OtlpReceiver
    from board.receivers.snapshot.receiver import SnapshotReceiver
    from board.receivers.tail.receiver import TailReceiver
    from board.terminal.replying import Replies

logger = logging.getLogger(__name__)

_LOAD_BEFORE_SERVING_SECONDS = 2.0
_HEAD_START_SECONDS, _LONGEST_HEAD_START_SECONDS = 0.02, 0.3
"""Background jobs wait about this long, so that requests which came during the start are answered first."""
_SAVE_AT_EXIT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 5.0
_RETENTION_SECONDS = 3600.0


@dataclass(frozen=True)
class Options:
    follow: bool = True
    fsync_always: bool = False
    max_age_days: float | None = None
    require_token: bool = False


class Daemon:
    is_team = False

    def __init__(self, home: Home, config: Config, options: Options) -> None:
        self.home = home
        self.config = config
        self.options = options
        self.access = Access(home)
        self.engine = engine = Engine(home, config, worktree_folders=worktree_folders())
        self.registry, self.ingest, self.approvals = engine.registry, engine.ingest, engine.approvals
        self.loader, self.index = engine.loader, engine.index
        self._local_queries = LocalQueries(engine)
        self.queries: Queries = self._local_queries
        self.hooks = Hooks(AGENTS, engine)
        self.spool = Spool(engine, self.hooks)
        self._receives_forwarded = asyncio.Event()
        self.status_lines = StatusLines(engine)
        self.receivers: list[FileReceiver] = []
        self._has_all_receivers = False
        """`_follow` builds the receivers one by one."""
        self.driven = DrivenSessions(engine, self.access.tokens)
        self.forgetter = Forgetter(home, self.registry, self.index, self.spool, self.driven, self._wipe_spans)
        self._otlp: OtlpReceiver | None = None
        self._replies: Replies | None = None
        self._has_replies = asyncio.Event()
        self.job_failures: dict[str, str] = {}
        """Why each background job failed the last time that it ran."""
        self.first_requests = 0
        """How many requests the first routes are answering. At a start, the background jobs wait for them."""
        self._is_running = False
        self._unnoted_url: str | None = None
        self._forwarder: Forwarder | None = None
        self._has_forwarder = asyncio.Event()
        self.notifier: Notifier | None = None
        if config.notify:
            from board.notify import notifier

            self.notifier = notifier.Notifier(engine, self.queries, lambda: self.has_read_all)

    def otlp(self) -> "OtlpReceiver":
        """Built at the first OpenTelemetry request, because importing protobuf would slow every start."""
        if self._otlp is None:
            from board.receivers.otlp.receiver import OtlpReceiver

            self._otlp = OtlpReceiver(self.engine, self.config, self.home.spans)
        return self._otlp

    @functools.cached_property
    def forwarded(self) -> "ForwardedReceiver":
        """Built at first use, since most boards receive from no other."""
        from board.receivers.forwarded import ForwardedReceiver

        self._receives_forwarded.set()
        return ForwardedReceiver(self.engine)

    @property
    def is_forwarding(self) -> bool:
        """Whether it forwards, or has done so since it started."""
        return self._forwarder is not None or self.home.forwarding.exists()

    async def forwarder(self) -> "Forwarder":
        """Built at first use. Its HTTP client takes long to import, so a thread does that."""
        await asyncio.to_thread(importlib.import_module, "board.forward.forwarder")
        from board.forward.forwarder import Forwarder

        if self._forwarder is None:
            summaries = self._local_queries.summaries()
            self._forwarder = Forwarder(
                self.engine, summaries, lambda: self._has_read_files, is_running=self._is_running
            )
            self._has_forwarder.set()
        return self._forwarder

    async def replies(self) -> "Replies":
        """The sessions' terminals. This waits until `_follow` has built them."""
        await self._has_replies.wait()
        assert self._replies
        return self._replies

    async def _wipe_spans(self, session_ids: Collection[str], mask: Callable[[str], str] | None) -> None:
        if self.home.spans.exists():
            await self.otlp().wipe(session_ids, mask)

    @property
    def caught_up(self) -> bool:
        return self.has_all_history and self.spool.caught_up and self.index.caught_up

    @property
    def has_all_history(self) -> bool:
        """Whether the logs and the agents' files are read, and the disk is refusing nothing."""
        return self._has_read_files and not self.engine.outages.is_refusing

    @property
    def _has_read_files(self) -> bool:
        """Whether the logs and the agents' files are read.

        The spool is left out, because an offline command does not run the job that drains it.
        """
        has_receivers = self._has_all_receivers or not self.options.follow
        return self.loader.caught_up and has_receivers and all(receiver.caught_up for receiver in self.receivers)

    @property
    def has_read_all(self) -> bool:
        return self._has_read_files and self.spool.caught_up

    @property
    def progress(self) -> Progress | None:
        """The combined progress of the running imports, or None if there are none."""
        running = [astuple(progress) for receiver in self.receivers if (progress := receiver.backlog.progress)]
        return Progress(*map(sum, zip(*running, strict=True))) if running else None

    def problems(self) -> list[Finding]:
        """The faults that the board page shows."""
        return [problem for part in (self.notifier, self._forwarder) if part for problem in part.problems()]

    def storage_problems(self) -> list[Finding]:
        return [finding for finding in self._storage_findings() if finding.level == "problem"]

    def _storage_findings(self) -> list[Finding]:
        return self.engine.outages.findings(is_settled=self._is_running and self.has_read_all)

    def note_url(self, url: str) -> None:
        """Tells the home's commands and hook where the daemon is. If the disk refuses, it is tried each second."""
        self._unnoted_url = None if note_url(self.home, url, self.access.keys) else url

    def driver_of(self, session_id: str) -> Driver | None:
        session = self.driven.open_session(session_id)
        return Driver(session.record.app_name, session.turn is not None) if session else None

    def is_revoked(self, caller: Caller) -> bool:
        return self.access.is_revoked(caller)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._is_running = True
        self.loader.start(_LOAD_BEFORE_SERVING_SECONDS)
        self.forgetter.delete_unfinished()
        self.driven.fail_unfinished_turns()
        jobs: list[tuple[Job, float]] = [
            (self.loader.run, 1.0),
            (self.loader.checkpoint, _CHECKPOINT_SECONDS),
            (self.registry.cache.write_back, 1.0),
            (self.sync, 1.0),
            (functools.partial(self._tick, GarbageCollector()), 1.0),
            (self._keep_prices, 1.0),
            (self._compile_masking, 3600.0),
            (self._recover_from_outage, 1.0),
            (self.spool.drain, 0.5),
            (self.driven.tidy, 1.0),
            (self._index, 0.5),
            (self._wipe_forwarded, 1.0),
            (self._follow, 1.0),
            (self._forward, 1.0),
            (self._retain, _RETENTION_SECONDS),
        ]
        if self.notifier:
            jobs += [(job, 1.0) for job in self.notifier.start()]
        else:
            with contextlib.suppress(OSError):  # a target that comes back later then counts as new
                self.home.outbox.unlink()
        head_start = asyncio.create_task(self._let_requests_go_first())
        tasks = [head_start, *(asyncio.create_task(self._repeat(job, pause, head_start)) for job, pause in jobs)]
        try:
            yield
        finally:
            self.loader.stop()
            for receiver in self.receivers:
                receiver.stop()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.driven.stop()
            with contextlib.suppress(Exception):  # what this last try cannot store stays on record as lost
                await asyncio.wait_for(self._recover_from_outage(), _SAVE_AT_EXIT_SECONDS)
            self.engine.workers.close()
            await self.loader.checkpoint(time.monotonic() + _SAVE_AT_EXIT_SECONDS)
            with contextlib.suppress(NotStored):
                await self.sync()
            self.registry.cache.close()
            if self._otlp:
                self._otlp.close()

    async def sync(self) -> None:
        """Returns once every earlier write has been synced to the disk."""
        await self.engine.syncer.sync()

    async def findings(self) -> list[Finding]:
        """The part of `board doctor`'s report that needs a running daemon."""
        return [*self._findings_of_parts(), *await findings_of(self.engine)]

    def _findings_of_parts(self) -> Iterator[Finding]:
        yield from self._storage_findings()
        if not self.options.follow:
            yield Finding("note", "Transcripts are not followed.", "Start the board without --no-follow.")
        for receiver in self.receivers:
            yield from receiver.findings()
        yield from self.hooks.findings()
        yield from self.spool.findings()
        if self._otlp:
            yield from self._otlp.findings()
        if self.notifier:
            yield from self.notifier.findings()
        if self._forwarder:
            yield from self._forwarder.findings()
        for job, failure in self.job_failures.items():
            yield Finding("problem", f"The background job {job} fails: {failure}.", "The board's terminal shows more.")

    async def _follow(self) -> None:
        """Follows the agents' files and processes. This code is imported only now, to keep a start short."""
        self.receivers, self._has_all_receivers = [], False
        async with asyncio.TaskGroup() as tasks:

            def start(job: Job, pause: float = 1.0) -> None:
                tasks.create_task(self._repeat(job, pause))

            agents = await self._start_receivers(start)
            from board.receivers.processes import Processes
            from board.terminal.panes import Panes
            from board.terminal.replying import Replies

            processes = Processes(agents, self.registry, self.ingest, lambda: self.has_read_all)
            self._replies = Replies(self.engine, Panes(self.engine, processes.process_of))
            self._has_replies.set()
            start(processes.check_all, 0.5)
            start(self._replies.panes.keep_up)

    async def _start_receivers(self, start: Callable[[Job], None]) -> "list[AgentSpec]":
        """Each agent is followed as soon as it is imported, so the workers need not wait for the other agents' code."""
        from board.receivers.extra_folders import ExtraFolders, FolderReceiver

        def add(receiver: FileReceiver) -> None:
            self.receivers.append(receiver)
            for job in receiver.jobs():
                start(job)

        agents: list[AgentSpec] = []
        receivers: list[FolderReceiver] = []
        loading = iter(AGENTS)
        while self.options.follow and (spec := await asyncio.to_thread(next, loading, None)):
            add(receiver := self._file_receiver(spec))
            agents.append(spec)
            receivers.append(receiver)
        add(ExtraFolders(self.config.follow.folders, agents, receivers))
        self._has_all_receivers = True
        return agents

    def _file_receiver(self, spec: "AgentSpec") -> "SnapshotReceiver | TailReceiver":
        from board.agents.shared.snapshots import Snapshots

        max_age_days = self.options.max_age_days or self.config.follow.max_age_days
        if isinstance(spec.files, Snapshots):
            from board.receivers.snapshot.receiver import SnapshotReceiver

            return SnapshotReceiver(spec, self.engine, max_age_days)
        from board.receivers.tail.receiver import TailReceiver

        return TailReceiver(spec, self.engine, max_age_days)

    async def _forward(self) -> None:
        if not self.is_forwarding:
            await self._has_forwarder.wait()
        await (await self.forwarder()).run()

    async def _wipe_forwarded(self) -> None:
        if not self.home.forwarded.exists():
            await self._receives_forwarded.wait()
        await self.forwarded.wipe()

    async def _retain(self) -> None:
        await self.forgetter.finish()
        if self.config.retention == Retention():
            return
        while not self.has_read_all:
            await asyncio.sleep(0.2)
        if chosen := await self.forgetter.prune(self.config.retention):
            forgotten = sum(family.sessions for family in chosen)
            logger.info("Forgot %s, as [retention] in config.toml asks.", counted(forgotten, "session"))

    async def _compile_masking(self) -> None:
        """Compiling the rules takes a tenth of a second, which the first hook would otherwise wait for."""
        await asyncio.sleep(1)  # the requests that come with a start go first
        await in_thread(self.registry.masker.compile_rules)

    async def _keep_prices(self) -> None:
        await self.engine.prepare_prices()
        if self.has_all_history:
            self.engine.take_new_price_list()

    async def _recover_from_outage(self) -> None:
        if self._unnoted_url:
            self.note_url(self._unnoted_url)
        await self.hooks.deliver_held()
        await self.engine.outages.check()

    async def _tick(self, garbage: GarbageCollector) -> None:
        self.registry.ledger.settle()
        self.ingest.placeholder_rows.expire()
        await self.registry.catch_up()
        self.registry.tick()
        garbage.tick(self.registry.total())

    async def _index(self) -> None:
        await self.index.keep_up(is_importing=lambda: not self.has_all_history)

    async def _let_requests_go_first(self) -> None:
        deadline = time.monotonic() + _LONGEST_HEAD_START_SECONDS
        await asyncio.sleep(_HEAD_START_SECONDS)
        while self.first_requests and time.monotonic() < deadline:
            await asyncio.sleep(_HEAD_START_SECONDS / 4)

    async def _repeat(self, job: Job, pause: float, after: asyncio.Task[None] | None = None) -> None:
        """Runs a job forever, with a pause between runs.

        A failure is logged only if it differs from the last, so that a lasting fault does not flood the terminal.
        """
        if after:
            await after
        name = getattr(job, "func", job).__qualname__
        while True:
            try:
                await job()
                self.job_failures.pop(name, None)
            except Exception as error:
                is_disk_fault = isinstance(error, NotStored)
                failure = f"a write {error}" if is_disk_fault else self.registry.masker.text(repr(error))
                if self.job_failures.get(name) != failure:
                    logger.error("%s: %s", name, failure, exc_info=not is_disk_fault)
                self.job_failures[name] = failure
            await sleep_until_tick(pause)
