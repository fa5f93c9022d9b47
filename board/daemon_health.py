"""What only the running daemon knows of its own health, for `board doctor`."""

from collections.abc import Iterator

from board.daemon import Daemon
from board.model.finding import Finding, first_few


def daemon_findings(daemon: Daemon) -> Iterator[Finding]:
    if not daemon.options.follow:
        yield Finding("note", "Transcripts are not followed.", "Start the board without --no-follow.")
    for receiver in daemon.receivers:
        yield from receiver.findings()
    yield from daemon.hooks.findings()
    yield from daemon.spool.findings()
    for job, failure in daemon.job_failures.items():
        yield Finding("problem", f"The background job {job} fails: {failure}.", "The board's terminal shows more.")
    if index_failure := daemon.index.failure:
        mend = f"Free some space, or make {daemon.home.cache} writable."
        yield Finding("problem", f"The search index cannot be written: {index_failure}.", mend)
    yield from first_few(list(_damaged_files(daemon)), "damaged or ignored files")


def _damaged_files(daemon: Daemon) -> Iterator[Finding]:
    registry = daemon.registry
    for stem, reason in daemon.loader.ignored.items():
        yield Finding("problem", f"{stem!r} in {registry.folder} is passed over: {reason}.", "Rename or remove it.")
    for session in registry.newest_first():
        for text in session.damage():
            yield Finding("problem", f"{session.log.path!r}: {text}", "Mend or remove that part by hand.")
