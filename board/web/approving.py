"""The routes by which a hook asks for permission, and the owner answers."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.agents.claude import permission
from board.client.asking import seal
from board.engine.approvals import Answer, NoLongerOpen, NotShownWhole
from board.model.jsontext import encode
from board.store.tokens import OWNER
from board.web.needs import caller_of
from board.web.replies import JSON, daemon_of, read_body, read_json

LONGEST_REASON = 2000

_ANSWER_SHAPE = 'send {"decision": "allow"}, or {"decision": "deny"} with an optional "reason"'


async def list_questions(request: Request) -> JSON:
    listed = [
        {"id": one.id, "session": one.session, "since": one.since, "summary": one.summary, "withheld": one.withheld}
        | one.shown._asdict()
        for one in daemon_of(request).approvals.questions()
    ]
    return JSON({"approvals": listed})


async def post_answer(request: Request) -> JSON:
    match await read_json(request):
        case {"decision": "allow" | "deny" as decision, **rest} if rest.keys() <= {"reason"}:
            reason = "" if rest.get("reason") is None else rest["reason"]
        case _:
            raise HTTPException(422, _ANSWER_SHAPE)
    if type(reason) is not str or len(reason) > LONGEST_REASON:
        raise HTTPException(422, f"'reason' must be text of at most {LONGEST_REASON:,} characters")
    answer = Answer(decision == "allow", reason.strip(), caller_of(request).name or OWNER)
    try:
        daemon_of(request).approvals.answer(request.path_params["id"], answer)
    except NoLongerOpen as error:
        raise HTTPException(404, str(error)) from None
    except NotShownWhole as error:
        raise HTTPException(409, str(error)) from None
    return JSON({"ok": True})


async def ask_for_claude(request: Request) -> Response:
    """Held until there is a decision, or 204 once there will be none. Only this home's own hook can ask."""
    daemon = daemon_of(request)
    payload = await read_body(request.scope, request.receive)
    if caller_of(request).name != OWNER:
        return Response(status_code=204)
    delivery, events = await daemon.hooks.deliver("claude", payload, request.headers.get("board-hook", ""))
    wait = next((event for event in events if event.get("kind") == "wait"), None)
    if wait is None or delivery.payload["hook_event_name"] != "PermissionRequest":
        return Response(status_code=204)
    hung_up = asyncio.ensure_future(request.receive())
    try:
        decision = await permission.decision(daemon.approvals, daemon.registry, delivery, wait, hung_up.done)
    finally:
        hung_up.cancel()
    if decision is None:
        return Response(status_code=204)
    reply = encode(decision)
    sealed = seal(daemon.access.keys.seal, request.headers.get("board-nonce", ""), payload, reply)
    return Response(reply, media_type="application/json", headers={"board-seal": sealed})
