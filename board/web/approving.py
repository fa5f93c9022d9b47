"""The routes by which a hook asks for permission, and the owner answers."""

import asyncio
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.agents.catalog import agent_named
from board.client.asking import AGAIN, seal
from board.engine.approvals import Answer, NoLongerOpen, NotShownWhole
from board.model.jsontext import encode
from board.store.tokens import OWNER
from board.web.replies import JSON, daemon_of, read_body, read_json
from board.web.scopes import caller_of

MAX_REASON_CHARS = 2000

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
    if type(reason) is not str or len(reason) > MAX_REASON_CHARS:
        raise HTTPException(422, f"'reason' must be text of at most {MAX_REASON_CHARS:,} characters")
    answer = Answer(decision == "allow", reason.strip(), caller_of(request).name or OWNER)
    daemon, question_id = daemon_of(request), request.path_params["id"]
    await daemon.loader.load([one.session for one in daemon.approvals.questions() if one.id == question_id])
    try:
        daemon.approvals.answer(question_id, answer)
    except NoLongerOpen as error:
        raise HTTPException(404, str(error)) from None
    except NotShownWhole as error:
        raise HTTPException(409, str(error)) from None
    return JSON({"ok": True})


async def ask_owner(request: Request) -> Response:
    """Holds the request until the owner decides, or answers 204 once there will be no decision.

    Only this home's own hook may ask, so that no other program can put buttons on the board.
    """
    daemon, agent = daemon_of(request), request.path_params["cli"]
    if (spec := agent_named(agent)) is None or (handler := spec.permission_handler) is None:
        raise HTTPException(404, "there is no such route")
    payload = await read_body(request.scope, request.receive)
    if caller_of(request).name != OWNER:
        return Response(status_code=204)
    context = request.headers.get("board-hook", "")
    if is_repeat := AGAIN in parse_qs(context):
        await daemon.spool.drain()  # it may hold the call's end
    delivery, events = await daemon.hooks.deliver(agent, payload, context, was_spooled=is_repeat)
    wait = next((event for event in events if event.get("kind") == "wait"), None)
    if wait is None or (dialog := handler(delivery, wait)) is None:
        return Response(status_code=204)
    session_id, disconnected = wait["session"], asyncio.ensure_future(request.receive())

    def is_moot() -> bool:
        session = daemon.registry.get(session_id)
        return disconnected.done() or session is None or dialog.is_closed(session, daemon.registry.clock())

    try:
        answer = await daemon.approvals.ask(session_id, wait["id"], dialog.proposal, is_moot)
    finally:
        disconnected.cancel()
    if answer is None:
        return Response(status_code=204)
    reply = encode(dialog.hook_output(answer))
    sealed = seal(daemon.access.keys.seal, request.headers.get("board-nonce", ""), payload, reply)
    return Response(reply, media_type="application/json", headers={"board-seal": sealed})
