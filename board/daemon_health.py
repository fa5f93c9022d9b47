"""What only the running daemon knows of its own health, for `board doctor`."""

from collections.abc import Iterator

from board.agents.hermes.database import KNOWN_SCHEMA
from board.daemon import Daemon
from board.model.finding import Finding, first_few


def daemon_findings(daemon: Daemon) -> Iterator[Finding]:
    if not daemon.options.follow:
        yield Finding("note", "Transcripts are not followed.", "Start the board without --no-follow.")
    for receiver in daemon.receivers:
        yield from receiver.findings()
    yield from _hermes(daemon)
    yield from daemon.hooks.findings()
    yield from daemon.spool.findings()
    for job, failure in daemon.job_failures.items():
        yield Finding("problem", f"The background job {job} fails: {failure}.", "The board's terminal shows more.")
    if index_failure := daemon.index.failure:
        mend = f"Free some space, or make {daemon.home.cache} writable."
        yield Finding("problem", f"The search index cannot be written: {index_failure}.", mend)
    yield from first_few(list(_damaged_files(daemon)), "damaged or ignored files")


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
        yield from watch.findings()
    mend = "What the board shows of it stays. It is tried again when it changes, and every two minutes."
    failures = [Finding("problem", f"{why.path!r} could not be read: {why.reason}.", mend) for why in hermes.failures]
    yield from first_few(failures, "unreadable files of Hermes")
    if daemon.options.follow and not (readable or hermes.watches or failures):
        yield Finding("note", f"Hermes has no sessions in {stores.root} yet.")
    if progress := hermes.progress:
        yield Finding(
            "note", f"Importing: {progress.files_done:,} of {progress.files_total:,} Hermes sessions are done."
        )


def _damaged_files(daemon: Daemon) -> Iterator[Finding]:
    registry = daemon.registry
    for stem, reason in daemon.loader.ignored.items():
        yield Finding("problem", f"{stem!r} in {registry.folder} is passed over: {reason}.", "Rename or remove it.")
    for session in registry.newest_first():
        for text in session.damage():
            yield Finding("problem", f"{session.log.path!r}: {text}", "Mend or remove that part by hand.")
