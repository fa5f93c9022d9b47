"""Stores a batch in one transaction. All of it blocks, so it runs in a thread or a worker.

Every transaction takes its locks in one order, so none deadlocks: `holdings` by id, then `usage_totals`,
`facet_counts` and `senders`.
"""

import logging
from typing import NamedTuple

import psycopg
from msgspec.structs import astuple

from board.model.forwarding import Held, Receipt, Reply, Update
from board.model.masking import Masker
from board.model.receiving import BadUpdate, Origin, accept, checked_line, checked_update, unpack
from board.system.config import Masking
from board.team import senders, settings, tokens
from board.team.connecting import Connection, reason_of
from board.team.tokens import Token
from board.team.writing import Writer

logger = logging.getLogger(__name__)

# A session that is new gets a row here too, so that a second server waits for the first to store it.
_LOCK_HOLDINGS = f"""
INSERT INTO holdings (id, owner, home, id_at_home)
SELECT id, %s, %s, id_at_home FROM unnest(%s::text[], %s::text[]) AS given (id, id_at_home) ORDER BY id COLLATE "C"
ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, home = excluded.home, id_at_home = excluded.id_at_home
RETURNING key, generation IS NOT NULL OR is_unwanted, {senders.HELD_COLUMNS}
"""
_SET_HELD = """
UPDATE holdings SET (generation, lines, summary_checksum, requests_checksum, is_unwanted) = (%s, %s, %s, %s, %s)
WHERE id = %s
"""
_BAD_VALUES = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded, ValueError)


class _Delivery(NamedTuple):
    """What all the updates of one batch share."""

    token: Token
    origin: Origin
    masker: Masker
    now: float


def store_batch(connection: Connection, token: Token, body: bytes, now: float) -> Reply:
    """Returns after the commit. Raises BadEvent, TooLarge or Revoked."""
    masker = Masking().masker()
    batch = unpack(body, masker)
    delivery = _Delivery(token, Origin(token.name, batch.home, batch.host), masker, now)
    checked: list[Update | Receipt] = []
    for raw in batch.updates:
        try:
            checked.append(checked_update(raw, delivery.origin, masker))
        except BadUpdate as error:
            checked.append(Receipt(error.session, refused=str(error)))
    updates = [one for one in checked if isinstance(one, Update)]
    reply = _store_together(connection, delivery, updates, bool(checked)) or _store_singly(
        connection, delivery, updates
    )
    receipts = iter(reply.receipts)
    return Reply(reply.counter, [next(receipts) if isinstance(one, Update) else one for one in checked])


def _store_together(connection: Connection, delivery: _Delivery, updates: list[Update], counts: bool) -> Reply | None:
    """None if the batch names a session twice, or holds a value that PostgreSQL refuses."""
    try:
        is_each_once = len({update.session for update in updates}) == len(updates)
        return _store(connection, delivery, updates, counts) if is_each_once else None
    except _BAD_VALUES:
        return None


def _store_singly(connection: Connection, delivery: _Delivery, updates: list[Update]) -> Reply:
    receipts = []
    for update in updates:
        try:
            receipts += _store(connection, delivery, [update], counts=False).receipts
        except _BAD_VALUES as error:
            reason = f"the database cannot store it: {reason_of(error)}"
            logger.warning("a session of %s was refused, since %s", delivery.origin.owner, reason)
            receipts.append(Receipt(update.session, refused=reason))
    return Reply(_store(connection, delivery, [], counts=True).counter, receipts)


def _store(connection: Connection, delivery: _Delivery, updates: list[Update], counts: bool) -> Reply:
    """`counts` says whether to raise the sender's counter."""
    with connection.transaction():
        tokens.hold(connection, delivery.token)
        receipts, growth = _write(connection, delivery, updates) if updates else ([], 0)
        return Reply(senders.note_batch(connection, delivery.origin, int(counts), growth), receipts)


def _write(connection: Connection, delivery: _Delivery, updates: list[Update]) -> tuple[list[Receipt], int]:
    """Returns the receipts, and by how much the number of sessions has changed."""
    _, origin, masker, now = delivery
    ids = {update.session: origin.id_of(update.session) for update in updates}
    rows = connection.execute(_LOCK_HOLDINGS, [origin.owner, origin.home, list(ids.values()), list(ids)])
    before = {fields[0]: (key, Held(*fields) if is_held else None) for key, is_held, *fields in rows}
    keeps_since = settings.read(connection).keeps_since(now) or 0
    writer = Writer(connection, [key for key, _ in before.values()], masker, now)
    receipts, now_held = [], []
    for update in updates:
        session_id, (key, held) = ids[update.session], before[update.session]
        if update.is_gone:
            writer.delete(key)
            held = None
        elif held is None and update.summary and update.summary.last_active < keeps_since:
            receipts.append(Receipt(update.session, refused="it is older than this board's retention"))
            continue
        elif accepted := accept(held, update):
            writer.store(
                key, origin, accepted, [checked_line(raw, session_id, origin, masker) for raw in accepted.lines]
            )
            held = accepted.held
            now_held.append((*astuple(held)[1:], session_id))
        receipts.append(Receipt(update.session, held))
    if now_held:
        connection.cursor().executemany(_SET_HELD, now_held)
    release(connection, [ids[receipt.session] for receipt in receipts if receipt.held is None])
    writer.finish()
    return receipts, writer.growth


def release(connection: Connection, session_ids: list[str]) -> None:
    """Deletes these rows of `holdings`. An unwanted session's hash stays, so that it is never taken again."""
    if session_ids:
        connection.execute("DELETE FROM holdings WHERE id = ANY(%s) AND NOT is_unwanted", [session_ids])
        connection.execute(
            "UPDATE holdings SET (owner, home, id_at_home) = (NULL, NULL, NULL) WHERE id = ANY(%s)", [session_ids]
        )
