"""One session as the daemon holds it: its log, its identity, and what is known only while it runs."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from board.model.forwarding import is_forwarded
from board.model.identity import Identity, label
from board.model.masking import Masker
from board.model.pane import TmuxPane
from board.model.permission import Question
from board.model.state import SessionState
from board.model.status import Presence, StatusInfo
from board.model.text import counted
from board.model.tickets import ticket_in
from board.store.log import SessionLog
from board.store.session_files import SIDECAR_SUFFIX, read_sidecar, write_sidecar
from board.system.files import FileStamp, stamp_of

if TYPE_CHECKING:
    from board.engine.forwarded import Forwarded
    from board.engine.projects import Projects


class Session:
    """A session. `on_disk` is its sidecar's identity, `live` its live line, and `presence` its living process."""

    def __init__(
        self, session_id: str, folder: Path, stem: str, log: SessionLog, projects: "Projects | None" = None
    ) -> None:
        self.id = session_id
        self.stem = stem
        self.log = log
        self.on_disk: Identity | None = None
        self.live: StatusInfo | None = None
        self.announced: Identity | None = None
        """The identity from `running` events. It is used only until the session's first event is stored."""
        self.presence: Presence | None = None
        self.pane: TmuxPane | None = None
        """The tmux pane in which its process runs. A subagent has none of its own."""
        self.questions: tuple[Question, ...] = ()
        """The permission requests that the owner can answer on the board, oldest first."""
        self.forwarded: Forwarded | None = None
        """What its home says of it, if another board forwarded it. It then has no identity, live line or process."""
        self.duplicates = 0
        """How many events came since the start that the log held already."""
        self.folder = folder
        self._projects = projects
        self._sidecar_stamp: FileStamp | None = None

    @property
    def state(self) -> SessionState:
        return self.log.summary.state

    @property
    def is_stored(self) -> bool:
        return self.log.summary.position.stamp.size != 0 or self.log.read_error is not None

    @property
    def exists(self) -> bool:
        return self.live is not None or self.is_stored or self.forwarded is not None

    @property
    def identity(self) -> Identity | None:
        return self.on_disk if self.is_stored else self.announced or self.on_disk

    @property
    def owner(self) -> str | None:
        return self.forwarded.record.owner if self.forwarded else None

    @property
    def host(self) -> str | None:
        """None if it runs on this machine."""
        return self.forwarded.summary.host if self.forwarded else self.state.host

    @property
    def source(self) -> str | None:
        return self.forwarded.summary.source if self.forwarded else self.state.source

    @property
    def branch(self) -> str | None:
        return self.forwarded.summary.branch if self.forwarded else self.state.branch

    @property
    def task(self) -> str | None:
        if self.forwarded:
            return self.forwarded.summary.task
        identity = self.identity
        return identity.task if identity else None

    @property
    def models(self) -> Collection[str]:
        return self.forwarded.summary.models if self.forwarded else self.state.models

    @property
    def count(self) -> int:
        return self.forwarded.summary.count if self.forwarded else self.state.count

    @property
    def started_at(self) -> float | None:
        return self.forwarded.summary.started if self.forwarded else self.state.started_at

    @property
    def label(self) -> str:
        return self.forwarded.summary.label if self.forwarded else label(self.id, self.identity)

    @property
    def model(self) -> str | None:
        if self.forwarded:
            return self.forwarded.summary.agent_model
        identity = self.identity
        model: str | None = identity.model if identity else self.state.model
        return model

    @property
    def parent(self) -> str | None:
        """No posted event can make a session part of a forwarded family."""
        if self.forwarded:
            return self.forwarded.summary.parent
        parent: str | None = self.state.parent
        return None if parent is None or is_forwarded(parent) else parent

    @property
    def title(self) -> str | None:
        if self.forwarded:
            return self.forwarded.summary.title
        title: str | None = self.state.title or self.state.first_prompt_summary
        return title

    @property
    def title_from_home(self) -> str | None:
        """The title that a forwarded session was given at its home, and that no event holds."""
        state = self.state
        title = self.forwarded.summary.title if self.forwarded else None
        return None if title in (state.title, state.first_prompt_summary) else title

    @property
    def project(self) -> str | None:
        return self._projects.name_of(self) if self._projects else None

    @property
    def own_ticket(self) -> str | None:
        identity = self.identity
        return ticket_in(identity.task if identity else self.state.task, self.state.branch)

    @property
    def last_active(self) -> float:
        if self.forwarded:
            return self.forwarded.summary.last_active
        return max(self.state.last_at or 0, self.live.since if self.live else 0)

    @property
    def sidecar_path(self) -> Path:
        return self.folder / (self.stem + SIDECAR_SUFFIX)

    @property
    def has_unusable_sidecar(self) -> bool:
        return self._sidecar_stamp is not None and self.on_disk is None

    def damage(self) -> list[str]:
        """What is wrong with the session's files, in sentences."""
        log, summary = self.log, self.log.summary
        texts = []
        if log.read_error:
            texts.append(f"The log cannot be read: {log.read_error}.")
        if summary.damaged_lines:
            lines = counted(summary.damaged_lines, "damaged line")
            texts.append(f"Skipped {lines} in the log ({'; '.join(summary.damage_notes)}).")
        if summary.position.stamp.size > summary.position.offset:
            texts.append("The log ends in half a line.")
        if self.has_unusable_sidecar:
            texts.append("The .who.json sidecar is damaged, so who this was is unknown.")
        return texts

    def reload_identity(self, masker: Masker) -> bool:
        """Reads the sidecar again if the file has changed, and returns whether it had."""
        path = f"{self.folder}/{self.stem}{SIDECAR_SUFFIX}"  # building a Path would cost more than reading the file
        stamp = stamp_of(path)
        if stamp == self._sidecar_stamp:
            return False
        self._sidecar_stamp = stamp
        self.on_disk = read_sidecar(path, masker)
        return True

    def store_identity(self, identity: Identity | None) -> None:
        if identity is None:
            self.sidecar_path.unlink(missing_ok=True)
        else:
            write_sidecar(self.sidecar_path, identity)
        self.on_disk = identity
        self._sidecar_stamp = stamp_of(self.sidecar_path)
