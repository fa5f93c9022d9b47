"""What an admin sets for the whole board. It is kept in the database, so all servers agree."""

from typing import NamedTuple

from board.team.connecting import Connection

MOST_RETENTION_DAYS = 36_500


class Settings(NamedTuple):
    retention_days: float | None
    batches_a_minute: int
    megabytes_an_hour: int

    def keeps_since(self, now: float) -> float | None:
        """A session whose last activity is earlier is deleted, and not taken again."""
        return None if self.retention_days is None else max(0, now - self.retention_days * 86_400)


def read(connection: Connection) -> Settings:
    [row] = connection.execute(f"SELECT {', '.join(Settings._fields)} FROM settings")
    return Settings(*row)


def set_retention(connection: Connection, days: float | None) -> None:
    """None keeps everything. Raises ValueError. The servers' upkeep deletes what has expired."""
    if days is not None and not 0 < days <= MOST_RETENTION_DAYS:
        raise ValueError(f"a retention is more than 0 days, and at most {MOST_RETENTION_DAYS:,}")
    with connection.transaction():
        connection.execute("UPDATE settings SET retention_days = %s", [days])
        connection.execute("UPDATE senders SET counter = counter + 1")  # each sender then asks what is wanted


def set_rate_limit(connection: Connection, batches_a_minute: int | None, megabytes_an_hour: int | None) -> None:
    """None leaves a limit as it is. Every member starts afresh."""
    with connection.transaction():
        connection.execute(
            "UPDATE settings SET batches_a_minute = coalesce(%s, batches_a_minute),"
            " megabytes_an_hour = coalesce(%s, megabytes_an_hour)",
            [batches_a_minute, megabytes_an_hour],
        )
        connection.execute("DELETE FROM allowances")
