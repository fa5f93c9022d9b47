"""Each member's rate limit. The database keeps the count, so it holds across servers.

A member has an allowance of batches that refills within a minute, and one of bytes that refills within an hour. Either
may be used up at once, so a first copy that fits in the hour's allowance is not slowed.
"""

import math

from board.team.connecting import Connection

_CHARGE = """
INSERT INTO allowances AS used
SELECT %(owner)s, now() + interval '1 minute' / batches_a_minute,
    now() + interval '1 hour' * (%(megabytes)s / megabytes_an_hour)
FROM settings
ON CONFLICT (owner) DO UPDATE SET
    batches_until = greatest(used.batches_until, now()) + (excluded.batches_until - now()),
    bytes_until = greatest(used.bytes_until, now()) + (excluded.bytes_until - now())
WHERE used.batches_until < now() + interval '1 minute' AND used.bytes_until < now() + interval '1 hour'
"""
_WAIT = """
SELECT max(extract(epoch FROM greatest(batches_until - interval '1 minute', bytes_until - interval '1 hour') - now()))
FROM allowances WHERE owner = %s
"""


class TooFast(Exception):
    """A member is past the rate limit, and may send again after `seconds`."""

    def __init__(self, owner: str, seconds: int) -> None:
        super().__init__(f"{owner} has sent more than the board's rate limit allows: try again in {seconds} s")
        self.seconds = seconds


def charge(connection: Connection, owner: str, size: int) -> None:
    """Counts one request of `size` bytes. Raises TooFast, and a request that is refused does not count."""
    if not connection.execute(_CHARGE, {"owner": owner, "megabytes": size / 2**20}).rowcount:
        [(seconds,)] = connection.execute(_WAIT, [owner])
        raise TooFast(owner, max(1, math.ceil(seconds or 0)))
