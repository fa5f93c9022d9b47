"""The sessions that other boards forward to this one: what their homes say of them, and when each home last spoke."""

import logging
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from board.model.forwarding import SILENT_AFTER, Summary
from board.model.masking import Masker
from board.model.receiving import masked_summary
from board.model.status import StatusInfo
from board.store.forwarded_files import ForwardedFiles, Record, ids_in
from board.store.ledger import Ledger, RequestsRead
from board.store.owner_marks import OwnerMarks

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Sender:
    """One home of one owner."""

    first_heard: float
    last_heard: float | None = None
    """None until it has spoken since this board started."""
    counter: int = field(default_factory=lambda: secrets.randbits(40))
    """The protocol's counter. Its random start tells the sender that this board has restarted."""
    ids: set[str] = field(default_factory=set)
    """This board's ids of its sessions, the forgotten ones included."""

    def is_silent(self, now: float) -> bool:
        return self.last_heard is None or abs(now - self.last_heard) >= SILENT_AFTER


@dataclass(eq=False)
class Forwarded:
    """A forwarded session, apart from its log."""

    record: Record
    sender: Sender
    files: ForwardedFiles
    was_sent_whole: bool = False
    """Whether its log was begun since this board started."""

    @property
    def summary(self) -> Summary:
        assert self.record.summary, "a forgotten session is never shown"
        return self.record.summary

    def status(self, now: float) -> StatusInfo:
        summary = self.summary
        if summary.status != "ended" and summary.status != "quiet" and self.sender.is_silent(now):
            return StatusInfo("quiet", summary.last_active)
        return StatusInfo(summary.status, summary.status_since, summary.waiting_for or summary.running)


class ForwardedSessions:
    """Keeps the records in memory and in `forwarded/`, and feeds the priced requests to the ledger.

    The methods that write raise OSError.
    """

    def __init__(self, folder: Path, ledger: Ledger, marks: OwnerMarks, clock: Callable[[], float]) -> None:
        self.folder = folder
        self.shown: dict[str, Forwarded] = {}
        self.forgotten: dict[str, Forwarded] = {}
        """These have no summary. They are kept so that their senders can be told not to send them again."""
        self.unread_requests: set[str] = set()
        """The sessions whose file of requests may hold more than the ledger does."""
        self._senders: dict[tuple[str, str], Sender] = {}
        self._ledger = ledger
        self._marks = marks
        self._clock = clock

    def load(self, masker: Masker) -> None:
        for session_id in ids_in(self.folder):
            files = ForwardedFiles(self.folder, session_id)
            if (record := files.read_record()) is None:
                logger.warning("the record of %s in %s is damaged, and is passed over", session_id, self.folder)
                continue
            record.summary = record.summary and masked_summary(record.summary, masker)
            sender = self.sender(record.owner, record.home)
            sender.first_heard = min(sender.first_heard, record.first_heard)
            self._keep(session_id, Forwarded(record, sender, files))
            if files.has_requests_past(self._ledger.requests_read(session_id).position):
                self.unread_requests.add(session_id)

    def sender(self, owner: str, home: str) -> Sender:
        if (owner, home) not in self._senders:
            self._senders[owner, home] = Sender(self._clock())
        return self._senders[owner, home]

    def get(self, session_id: str) -> Forwarded | None:
        return self.shown.get(session_id) or self.forgotten.get(session_id)

    def store(self, session_id: str, record: Record, unsynced: set[str]) -> Forwarded:
        sender = self.sender(record.owner, record.home)
        forwarded = self.get(session_id) or Forwarded(record, sender, ForwardedFiles(self.folder, session_id))
        forwarded.files.write_record(record, unsynced)
        forwarded.record = record
        self._keep(session_id, forwarded)
        return forwarded

    def delete_requests(self, session_id: str) -> None:
        forwarded = self.get(session_id)
        (forwarded.files if forwarded else ForwardedFiles(self.folder, session_id)).delete_content()
        self._ledger.forget_whole(session_id)

    def forget(self, session_id: str) -> None:
        """For a session that is deleted here, and still exists at home."""
        if forwarded := self.shown.get(session_id):
            self.delete_requests(session_id)
            self.store(session_id, replace(forwarded.record, generation="", summary_checksum="", summary=None), set())

    def drop(self, session_id: str) -> None:
        """For a session that its home no longer shares. The record goes last, since it has the sender say so again."""
        self.delete_requests(session_id)
        if forwarded := self.get(session_id):
            forwarded.files.delete_record()
            forwarded.sender.ids.discard(session_id)
        for table in (self.shown, self.forgotten, self._marks.tags_at_home):
            table.pop(session_id, None)

    def tell_senders(self, session_ids: Iterable[str]) -> None:
        """Makes the senders of these sessions ask what this board holds."""
        for forwarded in filter(None, map(self.get, session_ids)):
            forwarded.sender.counter += 1

    def read_some_requests(self, session_id: str) -> bool:
        """Gives one line of the session's requests to the ledger. False if there was nothing more to read."""
        forwarded, read = self.shown.get(session_id), self._ledger.requests_read(session_id)
        if forwarded is None or not forwarded.files.has_requests_past(read.position):
            self.unread_requests.discard(session_id)
            return False
        requests, position = forwarded.files.next_requests(read.position)
        checksum = read.checksum
        if not position.offset:
            self._ledger.forget_whole(session_id)
            checksum = ""
        elif requests and (not requests.after or requests.follows == checksum):  # else a line before it was lost
            self._ledger.note_priced(session_id, requests)
            checksum = requests.checksum
        self._ledger.note_requests_read(session_id, RequestsRead(position, checksum))
        return True

    def _keep(self, session_id: str, forwarded: Forwarded) -> None:
        summary = forwarded.record.summary
        forwarded.sender.ids.add(session_id)
        (self.forgotten if summary else self.shown).pop(session_id, None)
        (self.shown if summary else self.forgotten)[session_id] = forwarded
        if summary and summary.tags:
            self._marks.tags_at_home[session_id] = summary.tags
        else:
            self._marks.tags_at_home.pop(session_id, None)
