"""The routes that go to a session's tmux pane, show its screen and type there."""

import re
import shlex

from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.session import Session
from board.model.forwarding import is_forwarded
from board.queries.interface import NoSuchSession
from board.store.tokens import OWNER
from board.terminal.errors import TerminalRefusal
from board.web.backend import queries_of
from board.web.replies import JSON, daemon_of, read_json
from board.web.scopes import caller_of

MAX_TEXT_CHARS = 4000
KEYS = ("Enter", "Escape", "Up", "Down", "Left", "Right", "Tab", "Space", "Backspace", *"123456789")

_KEY_SPELLINGS = {key.lower(): key for key in KEYS} | {"esc": "Escape"}
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_KEYS_SHAPE = 'send {"mark": …, "text": "…", "enter": true} or {"mark": …, "key": "Enter"}, with the mark of its screen'
_NOT_CACHED = {"cache-control": "no-store"}


async def jump(request: Request) -> JSON:
    return await _jump(request, _session(request, request.path_params["id"]))


async def jump_to_longest_wait(request: Request) -> JSON:
    waits = [alert for alert in await queries_of(request).alerts() if alert["group"] == "blocked"]
    waits.sort(key=lambda alert: is_forwarded(alert["session"]))  # only a wait on this machine has a pane here
    if not waits:
        raise HTTPException(404, "nobody is waiting for you")
    return await _jump(request, _session(request, waits[0]["session"]))


async def _jump(request: Request, session: Session) -> JSON:
    daemon = daemon_of(request)
    root, panes = daemon.registry.root_of(session), (await daemon.replies()).panes
    try:
        _, server, pane = await panes.locate(root)
        is_attached = await server.select(pane)
    except TerminalRefusal as refusal:
        raise HTTPException(409, await _without_a_pane(request, root, refusal)) from None
    shown = panes.as_shown(server, pane)
    attach = None if is_attached else shlex.join(["tmux", "-S", shown["socket"], "attach", "-t", pane.id])
    return JSON({"ok": True, "session": session.id, "tmux": shown, "attach": attach})


async def _without_a_pane(request: Request, root: Session, refusal: TerminalRefusal) -> str:
    """The reason, what the session itself reported of its terminal, and how to get back to it."""
    state, resume = root.state, (await queries_of(request).review(root.id)).resume_command
    reported = {"terminal": state.tty, "pane": state.pane, "folder": state.cwd}
    known = ", ".join(f"{name} {value}" for name, value in reported.items() if value)
    sentences = [f"cannot go to {root.label}: {refusal}", known and f"It reported {known}"]
    return ". ".join(filter(None, [*sentences, resume and f"To resume it, run `{resume}`"]))


async def get_screen(request: Request) -> JSON:
    session = _session_to_reply_to(request)
    shown = await (await daemon_of(request).replies()).show(session)
    lines = "".join(text for text, _ in shown.runs).split("\n")
    return JSON({"text": "\n".join(map(str.rstrip, lines)).rstrip(), "mark": shown.mark}, headers=_NOT_CACHED)


async def get_coloured_screen(request: Request) -> JSON:
    """For the page, since some dialogs show their selection only by its colour."""
    session = _session_to_reply_to(request)
    shown = await (await daemon_of(request).replies()).show(session)
    return JSON(shown._asdict(), headers=_NOT_CACHED)


async def post_keys(request: Request) -> JSON:
    session = _session_to_reply_to(request)
    body = await read_json(request)
    given = {name: value for name, value in body.items() if value is not None} if type(body) is dict else {}
    match {"enter": False} | given:
        case {"mark": str(mark), "key": str(name), "enter": False, **rest} if not rest:
            text, key = "", _named_key(name)
        case {"mark": str(mark), "text": str(text), "enter": bool(enter), **rest} if (text or enter) and not rest:
            text, key = _literal_text(text), "Enter" * enter
        case _:
            raise HTTPException(422, _KEYS_SHAPE)
    replies = await daemon_of(request).replies()
    is_whole = await replies.send(session, mark, caller_of(request).name or OWNER, text=text, key=key)
    note = {} if is_whole else {"note": "the dialog took the character as its answer, so Enter was not pressed"}
    return JSON({"ok": True} | note)


def _named_key(name: str) -> str:
    if key := _KEY_SPELLINGS.get(name.lower().removeprefix("arrow")):
        return key
    raise HTTPException(422, f"'key' must be one of {', '.join(KEYS)}")


def _literal_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        raise HTTPException(413, f"'text' can have at most {MAX_TEXT_CHARS:,} characters")
    text = text.replace("\r\n", "\n")
    if found := _NOT_TEXT.search(text):
        raise HTTPException(422, f"'text' holds U+{ord(found[0]):04X}, which a terminal would not take as text")
    return text


def _session_to_reply_to(request: Request) -> Session:
    daemon, session = daemon_of(request), _session(request, request.path_params["id"])
    if not daemon.config.terminal.reply:
        how = f"put `reply = true` under `[terminal]` in {daemon.home.config}, and restart the board"
        raise HTTPException(403, f"replying in a terminal is off: {how}")
    return session


def _session(request: Request, session_id: str) -> Session:
    if session := daemon_of(request).registry.get(session_id):
        return session
    raise NoSuchSession(session_id)
