"""Where the board keeps its files, and the address it answers on."""

import os
from dataclasses import dataclass
from pathlib import Path

DEFAULT_PORT = 26071


@dataclass(frozen=True)
class Home:
    """The paths in the board's home folder."""

    root: Path

    @classmethod
    def locate(cls, chosen: Path | None = None) -> "Home":
        """The folder given on the command line, else $BOARD_HOME, else ~/.agent-board."""
        root = chosen or Path(os.environ.get("BOARD_HOME") or "~/.agent-board")
        return cls(root.expanduser().absolute())

    @property
    def sessions(self) -> Path:
        return self.root / "sessions"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def parser_states(self) -> Path:
        return self.cache / "translators"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def outbox(self) -> Path:
        """The recent happenings, and which targets have been notified of each."""
        return self.state / "notifications.jsonl"

    @property
    def forwarding(self) -> Path:
        """Written by `board forward`. It holds the other board's token."""
        return self.state / "forward.json"

    @property
    def forwarding_key(self) -> Path:
        return self.state / "forward.key"

    @property
    def forwarded(self) -> Path:
        """What other boards say of the sessions that they forward to this one."""
        return self.root / "forwarded"

    @property
    def spool(self) -> Path:
        return self.root / "spool"

    @property
    def unspooled(self) -> Path:
        """Its size counts the payloads that the hook could neither deliver nor spool."""
        return self.spool / "unwritten"

    @property
    def losses(self) -> Path:
        return self.root / "losses.json"

    @property
    def spans(self) -> Path:
        """How the spans of recent OpenTelemetry traces hang together."""
        return self.root / "spans.db"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def work(self) -> Path:
        """Holds a working folder for each driven session that named none."""
        return self.root / "work"

    @property
    def config(self) -> Path:
        return self.root / "config.toml"

    @property
    def price_list(self) -> Path:
        """Written by `board prices update`."""
        return self.root / "prices.json"

    def create(self) -> None:
        """Make the folders that are missing, and keep other users out of those that hold data."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.sessions, self.state, self.spool):
            folder.mkdir(mode=0o700, exist_ok=True)
        if self.root.stat().st_mode & 0o077:
            self.root.chmod(0o700)
