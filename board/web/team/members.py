"""The routes that change a team's data: members' batches come in, and an admin removes a member or sets a retention."""

import contextlib
from collections.abc import Iterator

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.model.forwarding import MAX_BATCH_BYTES
from board.store.tokens import TokenError
from board.team import removing, settings
from board.team.rate_limit import TooFast
from board.team.tokens import Revoked
from board.web import params
from board.web.replies import JSON, read_as_sent, read_json
from board.web.team.guards import TOKEN, team_of, unknown_token


class _Retention(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    max_age_days: float | None


async def post_batch(request: Request) -> JSON:
    """The body stays zipped until the rate limit has let it pass."""
    body = await read_as_sent(request, MAX_BATCH_BYTES, f"a batch holds at most {MAX_BATCH_BYTES >> 20} MiB: split it")
    with _explained_to_the_sender():
        return JSON(await team_of(request).intake.store(request.scope[TOKEN], body))


async def get_holdings(request: Request) -> JSON:
    home, after = params.holdings_page(request)
    with _explained_to_the_sender():
        return JSON(await team_of(request).intake.holdings(request.scope[TOKEN], home, after))


@contextlib.contextmanager
def _explained_to_the_sender() -> Iterator[None]:
    try:
        yield
    except TooFast as error:
        raise HTTPException(429, str(error), {"retry-after": str(error.seconds)}) from None
    except Revoked:
        raise unknown_token() from None


async def delete_member(request: Request) -> JSON:
    try:
        removed = await team_of(request).database.run(removing.remove_member, request.path_params["name"])
    except TokenError as error:
        raise HTTPException(404, str(error)) from None
    return JSON({"ok": True, "removed": removed})


async def get_retention(request: Request) -> JSON:
    return JSON(_Retention((await team_of(request).database.run(settings.read)).retention_days))


async def put_retention(request: Request) -> JSON:
    given = await read_json(request)
    try:
        asked = msgspec.convert(given, _Retention)
        await team_of(request).database.run(settings.set_retention, asked.max_age_days)
    except ValueError as error:
        raise HTTPException(422, f"send maxAgeDays, as a number or as null to keep everything: {error}") from None
    return JSON(asked)
