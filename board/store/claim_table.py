"""Writes the cache's table of claims, and decides which of them count and at what price."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from board.model.jsontext import encode
from board.model.prices import Prices
from board.store.claims import Claim, latest_figures, with_agent_figure

_REQUESTS_TO_RECOUNT = """
SELECT request FROM claims WHERE request IN (SELECT value FROM json_each(?)) AND request IS NOT NULL
GROUP BY request HAVING count(*) > 1 OR sum(counted) != 1
"""
_AGENT_FIGURES = """
SELECT agent_figures FROM claims INDEXED BY claims_with_figures WHERE session = ? AND agent_figures IS NOT NULL
ORDER BY ts, seq
"""

Change = tuple[Claim, bool]
"""A claim, and whether it has begun to count or has stopped."""


def write_claims(
    db: sqlite3.Connection,
    forgotten: Mapping[str, int],
    pending: Mapping[tuple[str, int], Claim | None],
    prices: Prices,
) -> list[Change]:
    """Withdraws each `forgotten` session's claims past a seq, and puts the `pending` ones in place of any old ones."""
    old, new = _withdraw(db, forgotten, pending), list(filter(None, pending.values()))
    db.executemany(f"INSERT INTO claims VALUES ({','.join('?' * len(Claim._fields))})", new)
    changes = [(claim, False) for claim in old if claim.counted] + [(claim, True) for claim in new]
    changes += _apply_agent_figures(db, old, new, prices)
    requests = encode([claim.request for claim in (*old, *new) if claim.request]).decode()
    for (request,) in db.execute(_REQUESTS_TO_RECOUNT, (requests,)).fetchall():
        changes += _count_largest(db, request)
    return changes


def _withdraw(
    db: sqlite3.Connection, forgotten: Mapping[str, int], pending: Mapping[tuple[str, int], Claim | None]
) -> list[Claim]:
    withdrawn: set[tuple[Any, ...]] = set()
    for key in forgotten.items():
        withdrawn.update(db.execute("SELECT * FROM claims WHERE session = ? AND seq > ?", key))
    seqs: defaultdict[str, list[int]] = defaultdict(list)
    for session, seq in pending:
        seqs[session].append(seq)
    for session, noted_seqs in seqs.items():
        query = "SELECT * FROM claims WHERE session = ? AND seq IN (SELECT value FROM json_each(?))"
        withdrawn.update(db.execute(query, (session, str(noted_seqs))))
    old = [Claim(*row) for row in withdrawn]
    db.executemany("DELETE FROM claims WHERE session = ? AND seq = ?", [claim[:2] for claim in old])
    return old


def _apply_agent_figures(
    db: sqlite3.Connection, old: list[Claim], new: list[Claim], prices: Prices
) -> Iterator[Change]:
    """Prices the claims that have no exact price by their agent's totals, whichever of the two came first."""
    affected: defaultdict[str, list[Claim]] = defaultdict(list)
    for claim in new:
        if claim.totalled_in:
            affected[claim.totalled_in].append(claim)
    for session in {claim.session for claim in (*old, *new) if claim.agent_figures}:
        rows = db.execute("SELECT * FROM claims WHERE totalled_in = ?", (session,))
        affected[session] = [Claim(*row) for row in rows]
    for session, claims in affected.items():
        figures = latest_figures(encoded for (encoded,) in db.execute(_AGENT_FIGURES, (session,)))
        for claim in claims:
            priced = with_agent_figure(claim, figures.get(claim.model), prices)
            if priced != claim:
                update = "UPDATE claims SET cost = ?, approximate = ? WHERE session = ? AND seq = ?"
                db.execute(update, (priced.cost, priced.is_approximate, *claim[:2]))
                if claim.counted:
                    yield from ((claim, False), (priced, True))


def _count_largest(db: sqlite3.Connection, request: str) -> Iterator[Change]:
    claims = [Claim(*row) for row in db.execute("SELECT * FROM claims WHERE request = ?", (request,))]
    # Among equals the original wins over a fork's copy, and the rest only makes the choice repeatable.
    claims.sort(key=lambda claim: (-claim.size, claim.copied, claim.ts, claim.session, claim.seq))
    for place, claim in enumerate(claims):
        counted = place == 0
        if claim.counted != counted:
            db.execute("UPDATE claims SET counted = ? WHERE session = ? AND seq = ?", (counted, *claim[:2]))
            yield claim, counted
