"""The routes that destroy data, and the one that lets a forgotten session be imported again."""

import contextlib
from collections.abc import Iterator

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.system.config import ConfigError, Positive, Retention, load_config
from board.web.replies import JSON, daemon_of, read_json


class _Prune(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    max_age_days: Positive | None = None
    max_size_mb: Positive | None = None
    dry_run: bool = False


class _Restore(msgspec.Struct, forbid_unknown_fields=True):
    sessions: list[str]


async def delete_session(request: Request) -> JSON:
    daemon = daemon_of(request)
    await daemon.loader.read_all()  # a session's parent is known only after its log has been read
    await daemon.forgetter.empty_spool()
    with _disk_errors_as_507():
        await daemon.forgetter.finish()
        row = await daemon.queries.row(request.path_params["id"])
        forgotten = await daemon.forgetter.forget([row["id"]])
    return JSON({"ok": True, "forgotten": forgotten})


async def post_restore(request: Request) -> JSON:
    try:
        asked = msgspec.convert(await read_json(request), _Restore)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"send the ids of forgotten sessions as `sessions`: {error}") from None
    with _disk_errors_as_507():
        return JSON({"ok": True, "restored": await daemon_of(request).forgetter.restore(asked.sessions)})


async def post_prune(request: Request) -> JSON:
    daemon = daemon_of(request)
    try:
        asked = msgspec.convert(await read_json(request), _Prune)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"send maxAgeDays, maxSizeMb or both, and dryRun if you like: {error}") from None
    limits = Retention(asked.max_age_days, asked.max_size_mb)
    if limits == Retention():
        raise HTTPException(422, "send maxAgeDays, maxSizeMb or both")
    await daemon.loader.read_all()
    await daemon.forgetter.empty_spool()
    with _disk_errors_as_507():
        chosen = await (daemon.forgetter.prunable if asked.dry_run else daemon.forgetter.prune)(limits)
    sessions = [
        {
            "id": family.root.id,
            "label": family.label,
            "title": family.title,
            "last": family.last,
            "subagents": family.sessions - 1,
            "bytes": family.size,
        }
        for family in chosen
    ]
    return JSON({"ok": True, "sessions": sessions, "bytes": sum(family.size for family in chosen)})


async def post_scrub(request: Request) -> JSON:
    from board.engine.upkeep.scrubbing import Scrubber  # not needed for a start

    daemon = daemon_of(request)
    try:
        masking = load_config(daemon.home.config).masking
    except ConfigError as error:
        raise HTTPException(422, str(error)) from None
    if not masking.enabled:
        raise HTTPException(422, "masking is turned off in config.toml, so there is nothing to apply")
    with _disk_errors_as_507():
        done = await Scrubber(
            daemon.registry, daemon.loader, daemon.index, daemon.forgetter, masking, daemon.engine.workers
        ).run()
    return JSON({"ok": not done.failures, **vars(done), "needsRestart": masking != daemon.config.masking})


@contextlib.contextmanager
def _disk_errors_as_507() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HTTPException(507, f"it could not be finished ({error.strerror}): mend that, then ask again") from None
