"""The routes by which the owner marks a session: with a title or tags, as seen, or as dismissed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

import msgspec
from msgspec import UNSET, UnsetType
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.ingest import refusal_of
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import fit
from board.model.masking import Masker
from board.model.tags import BadTags, checked_tags, joined_tags
from board.model.text import one_line
from board.store.state_table import StateTable
from board.web import params
from board.web.backend import queries_of
from board.web.replies import JSON, daemon_of, read_json

_PATCH_HELP = (
    'send {"title": "…"}, or {"title": null} to go back to the session\'s own; '
    "or an array of strings as tags, addTags or removeTags"
)


class _Patch(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    title: str | UnsetType | None = UNSET
    tags: list[str] | UnsetType | None = UNSET
    add_tags: list[str] | UnsetType = UNSET
    remove_tags: list[str] | UnsetType = UNSET


async def patch_session(request: Request) -> JSON:
    """Nothing awaits between reading the tags and storing them, so two callers who add at once both get their way."""
    registry, queries, body = daemon_of(request).registry, queries_of(request), await read_json(request)
    session_id = (await queries.row(request.path_params["id"]))["id"]
    try:
        patch = msgspec.convert(body, _Patch)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"{_PATCH_HELP} ({str(error)[:200]})") from None
    if patch == _Patch():
        raise HTTPException(422, _PATCH_HELP)
    had = registry.marks.tags_of(session_id)
    try:
        tags = _patched_tags(had, patch, registry.masker)
    except BadTags as error:
        raise HTTPException(422, str(error)) from None
    if patch.title is not UNSET:
        title = one_line(fit(patch.title or "", registry.masker).strip())
        _store(registry, registry.marks.titles, {session_id: title or None})
    if tags != had:
        _store(registry, registry.marks.tags, {session_id: tags})
    await _flush(registry)
    return JSON(await queries.row(session_id))


def _patched_tags(had: list[str], patch: _Patch, masker: Masker) -> list[str]:
    kept = had if patch.tags is UNSET else checked_tags(patch.tags or (), masker)
    removed = {tag.casefold() for tag in checked_tags(patch.remove_tags or (), masker)}
    return joined_tags(
        [tag for tag in kept if tag.casefold() not in removed], checked_tags(patch.add_tags or (), masker)
    )


async def post_tagged_run(request: Request) -> JSON:
    try:
        daemon_of(request).ingest.run_tags.add(await read_json(request))
    except (msgspec.ValidationError, BadTags) as error:
        raise HTTPException(422, f"this is not a run as `board run --tag` sends it: {error}") from None
    except OSError as error:
        raise refusal_of(error) from None
    return JSON({"ok": True})


async def mark_seen(request: Request) -> JSON:
    registry = daemon_of(request).registry

    def seen_at(family: list[Session]) -> float:
        return max(registry.clock(), *(member.last_active for member in family))

    return await _mark(request, registry.marks.seen, seen_at)


async def dismiss(request: Request) -> JSON:
    registry = daemon_of(request).registry

    def dismissal(family: list[Session]) -> dict[str, float]:
        # The clock of a forwarded session's home may be ahead of this one.
        summaries = [member.forwarded.summary for member in family if member.forwarded]
        at = max([registry.clock(), *(max(one.last_active, one.status_since) for one in summaries)])
        return {"count": sum(member.count for member in family), "at": at}

    return await _mark(request, registry.marks.dismissed, dismissal)


async def restore(request: Request) -> JSON:
    """Takes back a dismissal or, with `?mark=seen`, a seen mark."""
    marks = daemon_of(request).registry.marks
    tables = {"dismissed": marks.dismissed, "seen": marks.seen}
    return await _mark(request, tables[params.one_of(request, "mark", tables)], lambda _: None)


async def _mark(request: Request, table: StateTable, value_for: Callable[[list[Session]], object]) -> JSON:
    """Stores a value for each session that the body lists. `value_for` gets the session and its subagents."""
    registry, ids = daemon_of(request).registry, await read_json(request)
    if type(ids) is not list or any(type(session_id) is not str for session_id in ids):
        raise HTTPException(422, "send an array of session ids")
    roots = filter(None, map(registry.get, set(ids)))
    _store(registry, table, {root.id: value_for([root, *registry.descendants(root)]) for root in roots})
    await _flush(registry)
    return JSON({"ok": True})


def _store(registry: Registry, table: StateTable, values: Mapping[str, object]) -> None:
    with _as_refusal():
        table.update(values)
    for session in filter(None, map(registry.get, values)):
        registry.changed(session)


async def _flush(registry: Registry) -> None:
    with _as_refusal():
        await registry.marks.flush()


@contextlib.contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        detail = f"it could not be stored ({error.strerror}): free some space or make the board's home writable"
        raise HTTPException(507, detail) from None
