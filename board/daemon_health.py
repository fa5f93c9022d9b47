"""What only the running daemon knows of its own health, for `board doctor`."""

from collections import Counter
from collections.abc import Iterator

from board.agents.hermes.database import KNOWN_SCHEMA
from board.daemon import Daemon
from board.model.finding import MOST_LISTED, Finding, first_few
from board.queries.rows import row_of
from board.system.watch import Watch


def daemon_findings(daemon: Daemon) -> list[Finding]:
    return [
        *_following(daemon),
        *_hermes(daemon),
        *_hooks(daemon),
        *_search(daemon),
        *first_few(list(_files(daemon)), "damaged or ignored files"),
    ]


def _following(daemon: Daemon) -> Iterator[Finding]:
    follower = daemon.follower
    if not daemon.options.follow:
        yield Finding("note", "Transcripts are not followed.", "Start the board without --no-follow.")
    for watch, source in follower.watches.items():
        if not watch.folder.is_dir():
            yield Finding("note", f"{source.title} has no transcripts in {watch.folder} yet.")
            continue
        files = follower.files_of(watch)
        yield Finding("ok", f"Following {source.title} in {watch.folder}: {len(files):,} transcripts.")
        yield from _polling(watch)
        counts: Counter[str] = Counter()
        examples = {}
        for path in files:
            for reason, count in follower.cursor(path).skipped.items():
                counts[reason] += count
                examples[reason] = path
        for reason, count in counts.most_common(MOST_LISTED):
            advice = "A newer board may read them." if reason.startswith("unknown") else None
            yield Finding(
                "note", f"{source.title} lines skipped: {count:,}, {reason}, as in {examples[reason]!r}.", advice
            )
    mend = "It is tried again when it changes, and every five minutes."
    failures = [
        Finding("problem", f"{path!r} could not be read: {why}.", mend) for path, why in follower.failures.items()
    ]
    yield from first_few(failures, "unreadable transcripts")
    if progress := follower.progress:
        yield Finding("note", f"Importing: {progress.files_done:,} of {progress.files_total:,} transcripts are done.")


def _hermes(daemon: Daemon) -> Iterator[Finding]:
    hermes, stores = daemon.hermes, daemon.hermes.stores
    readable = [detector for detector in stores.detectors.values() if detector.exists and not detector.failure]
    for detector in readable:
        yield Finding("ok", f"Following Hermes in {detector.path}: {len(detector.marks):,} sessions.")
        if (version := detector.schema_version) != KNOWN_SCHEMA:
            text = f"{detector.path} has schema version {version or 'unknown'}, and this board knows {KNOWN_SCHEMA}."
            yield Finding("note", text, "The columns that it knows are read. Upgrade whichever is the older.")
    for watch in hermes.watches:
        count = len(stores.sidecars[str(watch.folder)])
        yield Finding("ok", f"Following Hermes's web UI in {watch.folder}: {count:,} sessions.")
        yield from _polling(watch)
    mend = "What the board shows of it stays. It is tried again when it changes, and every two minutes."
    failures = [Finding("problem", f"{why.path!r} could not be read: {why.reason}.", mend) for why in hermes.failures]
    yield from first_few(failures, "unreadable files of Hermes")
    if daemon.options.follow and not (readable or hermes.watches or failures):
        yield Finding("note", f"Hermes has no sessions in {stores.root} yet.")
    if progress := hermes.progress:
        yield Finding(
            "note", f"Importing: {progress.files_done:,} of {progress.files_total:,} Hermes sessions are done."
        )


def _polling(watch: Watch) -> Iterator[Finding]:
    if watch.polling_because:
        mend = "On Linux, raise fs.inotify.max_user_watches and max_user_instances, then restart the board."
        yield Finding("problem", f"{watch.folder} is polled, so updates lag: {watch.polling_because}", mend)


def _hooks(daemon: Daemon) -> Iterator[Finding]:
    for cli, heard in daemon.hooks.last_heard.items():
        yield Finding("ok", f"The last {cli} hook arrived {daemon.registry.clock() - heard:,.0f} s ago.")
    for name, count in daemon.hooks.not_understood.items():
        yield Finding(
            "note", f"Hook payloads skipped: {count:,}, unknown event {name!r}.", "A newer board may read them."
        )


def _search(daemon: Daemon) -> Iterator[Finding]:
    if failure := daemon.index.failure:
        mend = f"Free some space, or make {daemon.home.cache} writable."
        yield Finding("problem", f"The search index cannot be written: {failure}.", mend)


def _files(daemon: Daemon) -> Iterator[Finding]:
    registry = daemon.registry
    for stem, reason in daemon.loader.ignored.items():
        yield Finding("problem", f"{stem!r} in {registry.folder} is passed over: {reason}.", "Rename or remove it.")
    for session in list(registry.newest_first()):
        log = session.log
        if log.summary.damaged_lines or log.read_error or log.is_torn or session.has_unusable_sidecar:
            for warning in row_of(registry, session)["warnings"]:
                if warning["kind"] == "damage":
                    yield Finding("problem", f"{log.path!r}: {warning['text']}", "Mend or remove that part by hand.")
