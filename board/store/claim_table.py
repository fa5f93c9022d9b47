"""Writes the cache's table of claims, and decides which of them count and at what price."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from board.model.jsontext import encode
from board.model.prices import Prices
from board.store.cache import insert_rows
from board.store.claims import Claim, latest_figures, with_agent_figure

# sqlite3 is slow to pass None and booleans, so a claim whose last fields have their defaults is written without them.
_DEFAULTS = tuple(Claim._field_defaults.values())
_USUAL_FIELDS = Claim._fields[: -len(_DEFAULTS)]
_USUAL_COLUMNS = f"claims ({','.join(_USUAL_FIELDS)})"
_CLAIMS_TO_RECOUNT = """
SELECT * FROM claims WHERE request_hash IN (
    SELECT value FROM json_each(:withdrawn)
    UNION ALL
    SELECT value FROM json_each(:added) WHERE (SELECT count(*) FROM claims WHERE request_hash = value) > 1
)
"""
_AGENT_FIGURES = """
SELECT agent_figures FROM claims INDEXED BY claims_with_figures WHERE session = ? AND agent_figures IS NOT NULL
ORDER BY ts, seq
"""

Pending = Mapping[str, Mapping[int, Claim | None]]
"""Claims by session and seq. None withdraws a claim."""

Change = tuple[Claim, bool]
"""A claim, and whether it has begun to count or has stopped."""


def write_claims(
    db: sqlite3.Connection, forgotten: Mapping[str, int], pending: Pending, prices: Prices
) -> list[Change]:
    """Withdraws each `forgotten` session's claims past a seq, and puts the `pending` ones in place of any old ones."""
    old = _withdraw(db, forgotten, pending)
    new = [claim for claims in pending.values() for claim in claims.values() if claim]
    usual = len(_USUAL_FIELDS)
    insert_rows(db, _USUAL_COLUMNS, [claim[:usual] for claim in new if claim[usual:] == _DEFAULTS])
    insert_rows(db, "claims", [claim for claim in new if claim[usual:] != _DEFAULTS])
    changes = [(claim, False) for claim in old if claim.counted] + [(claim, True) for claim in new]
    changes += _apply_agent_figures(db, old, new, prices)
    changes += _recount(db, old, new)
    return changes


def _withdraw(db: sqlite3.Connection, forgotten: Mapping[str, int], pending: Pending) -> list[Claim]:
    withdrawn: set[tuple[Any, ...]] = set()
    for key in forgotten.items():
        withdrawn.update(db.execute("SELECT * FROM claims WHERE session = ? AND seq > ?", key))
    for session, claims in pending.items():
        (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM claims WHERE session = ?", (session,)).fetchone()
        if seqs := [seq for seq in claims if seq <= last]:
            query = "SELECT * FROM claims WHERE session = ? AND seq IN (SELECT value FROM json_each(?))"
            withdrawn.update(db.execute(query, (session, str(seqs))))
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


def _recount(db: sqlite3.Connection, old: list[Claim], new: list[Claim]) -> Iterator[Change]:
    """Looks at each request that has lost a claim, or has gained one beside another."""
    withdrawn, added = (encode(list({claim.request_hash for claim in claims})).decode() for claims in (old, new))
    by_request: defaultdict[str | None, list[Claim]] = defaultdict(list)
    for claim in map(Claim._make, db.execute(_CLAIMS_TO_RECOUNT, {"withdrawn": withdrawn, "added": added})):
        by_request[claim.request].append(claim)
    for claims in by_request.values():
        yield from _count_largest(db, claims)


def _count_largest(db: sqlite3.Connection, claims: list[Claim]) -> Iterator[Change]:
    # Among equals the original wins over a fork's copy, and the rest only makes the choice repeatable.
    claims.sort(key=lambda claim: (-claim.size, claim.copied, claim.ts, claim.session, claim.seq))
    for place, claim in enumerate(claims):
        counted = place == 0
        if claim.counted != counted:
            db.execute("UPDATE claims SET counted = ? WHERE session = ? AND seq = ?", (counted, *claim[:2]))
            yield claim, counted
