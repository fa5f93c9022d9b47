"""Prices a whole log's usage in a worker, and hands the claims to the ledger in slices."""

from typing import NamedTuple

import msgspec

from board.model.event import Event
from board.model.prices import Prices
from board.store.claims import Claim, claim_of

_LINES_A_SLICE = 512


class _Slice(NamedTuple):
    """Some of a log's claims. They replace all that the ledger holds for the seqs past `after` and up to `last`."""

    after: int
    last: int
    claims: dict[int, Claim | None]


SLICE = msgspec.msgpack.Decoder(_Slice)


class PricedClaims(NamedTuple):
    """A whole log's claims as a worker hands them over. The slices stay encoded until the ledger gets to each."""

    lines: int
    slices: list[bytes]


class ClaimCollector:
    """Takes the ledger's place while a worker folds one log."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._claims: dict[int, Claim | None] = {}
        self._kept_lines = 0

    def keep_up_to(self, line: int) -> None:
        """The ledger already holds the claims of the lines up to this one."""
        self._kept_lines = line

    def note(self, session: str, seq: int, event: Event | None) -> None:
        self._claims[seq] = claim_of(session, seq, event, self._prices) if event else None

    def forget(self, session: str, after: int = 0) -> None:
        self._claims = {seq: claim for seq, claim in self._claims.items() if seq <= after}
        self._kept_lines = min(self._kept_lines, after)

    def priced(self, lines: int) -> PricedClaims:
        starts = range(0, lines, _LINES_A_SLICE)
        slices = [_Slice(max(start, self._kept_lines), min(start + _LINES_A_SLICE, lines), {}) for start in starts]
        for seq, claim in self._claims.items():
            slices[(seq - 1) // _LINES_A_SLICE].claims[seq] = claim
        return PricedClaims(
            lines, [msgspec.msgpack.encode(part) for part in slices if part.claims or part.after < part.last]
        )
