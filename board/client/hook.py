"""The hook that an agent CLI runs: `python -S -E hook.py <cli> [ask|status-line]`, with the payload on stdin.

A plugin inside an agent runs `hook.py <cli> relay` instead, and writes many payloads to it: see `relay.py`.

`install/connect/hook_copy.py` copies this module and its imports into the board's home. The hook runs thousands of
times a day beside the agent, so a delivery to a local daemon imports nothing slow, not even `socket` or `typing`.
Every other case imports its module when it comes up.
"""

import _socket
import os
import sys
import time

from board.client import processes

Context = dict[str, str]
"""What the hook knows besides the payload. It travels in the `Board-Hook` header, without its empty values."""

# Starting up and spooling have to fit in the rest of 200 ms.
TIMEOUT_SECONDS = 0.11
# The wait for the owner's answer. The agent CLI's own timeout is set a little longer, so that the hook gives up first.
ANSWER_TIMEOUT_SECONDS = 60 * 60
# The payload was delivered, or refused for a reason that a second try would not change.
FINAL_STATUSES = (b"204", b"400", b"413", b"422")
LABEL_VARIABLES = {"agent": "BOARD_AGENT_ID", "name": "BOARD_AGENT_NAME", "model": "BOARD_MODEL", "task": "BOARD_TASK"}
VARIABLES = LABEL_VARIABLES | {"pane": "TMUX_PANE", "event": "BOARD_HOOK_EVENT"}


class Agent:
    """The part of an agent's spec that the hook uses. Functions are named as "module:function"."""

    def __init__(
        self,
        marker_variable: str = "",
        describe_launch: str = "",
        drop_inherited: str = "",
        dialog_entrypoint: str = "",
        is_dialog_open: str = "",
    ) -> None:
        self.marker_variable, self.dialog_entrypoint = marker_variable, dialog_entrypoint
        self.describe_launch, self.drop_inherited = describe_launch, drop_inherited
        self.is_dialog_open = is_dialog_open


def main(url: str, home: str, agents: dict[str, Agent]) -> None:
    """The installed script calls this, with the address and home that were in force at `board connect`."""
    try:
        port = os.environ.get("BOARD_PORT")
        url = (os.environ.get("BOARD_URL") or (f"http://127.0.0.1:{port}" if port else url)).strip().rstrip("/")
        _run(url, os.path.expanduser(os.environ.get("BOARD_HOME") or home), agents)
    finally:
        os._exit(0)  # no traceback, no other exit code, and no time spent on shutting the interpreter down


def _run(url: str, home: str, agents: dict[str, Agent]) -> None:
    microseconds = time.time_ns() // 1000
    cli = sys.argv[1]
    if "status-line" in sys.argv[2:]:
        # The next call says it all again, so nothing is spooled.
        _post(*_credentials(url, home)[:2], f"{cli}/status-line", "", sys.stdin.buffer.read())
        return
    agent = agents.get(cli) or Agent()
    context = _context(agent, list(agents.values()))
    if "relay" in sys.argv[2:]:
        from board.client.relay import relay

        relay(lambda at, payload: _send(url, home, at, cli, context, payload))
        return
    payload = sys.stdin.buffer.read()
    query = _send(url, home, microseconds, cli, context, payload)
    has_dialog = agent.dialog_entrypoint and context.get("entrypoint") == agent.dialog_entrypoint
    if "ask" in sys.argv[2:] and has_dialog and not context.get("nested"):
        from board.client.asking import ask

        def is_dialog_open(opened_by: float) -> bool:
            return bool(_call(agent.is_dialog_open, context, opened_by))

        os.write(1, ask(url, home, cli, query, payload, is_dialog_open))


def _send(url: str, home: str, microseconds: int, cli: str, context: Context, payload: bytes) -> str:
    """Delivers or spools the payload. Returns the query string that went with it."""
    credentials = _credentials(url, home)
    if not credentials[2]:
        context = context | _checkout()  # this home's own daemon can read the folder itself
    query = f"at={microseconds // 10**6}.{microseconds % 10**6:06}"
    query += "".join([f"&{key}={_escape(value)}" for key, value in context.items() if value])
    _deliver(credentials, home, microseconds, cli, query, payload)
    return query


def _context(agent: Agent, all_agents: list[Agent]) -> Context:
    context = {key: os.environ.get(name, "") for key, name in VARIABLES.items()}
    parent = processes.hook_parent()
    pid = parent if parent.isdigit() and parent not in ("0", "1") else ""
    # Hooks are started with no terminal, so the terminal has to be read from the agent's process.
    context |= {"pid": pid, "tty": pid and processes.terminal_of(pid)}
    context |= {"host": _socket.gethostname(), "pidns": processes.pid_namespace()}
    for outer in all_agents:
        if outer.drop_inherited and outer.marker_variable in os.environ:
            context = _call(outer.drop_inherited, context)
    if agent.describe_launch:
        context = _call(agent.describe_launch, context)
    return context | {"nested": "1" if _is_nested(context, agent, all_agents) else ""}


def _is_nested(context: Context, agent: Agent, all_agents: list[Agent]) -> bool:
    """Whether an agent started the session's process."""
    started_with = processes.environment_of(pid) if (pid := context.get("pid")) else {}
    # Only Linux tells what a process started with, but the hook inherits the other agents' markers on every system.
    # That does not hold where a shared server runs the hook, since its environment is some other terminal's.
    is_in_server = "pid" not in context or "hub" in context
    inherited = started_with.keys() | (() if is_in_server else os.environ)
    if any(other.marker_variable in inherited for other in all_agents if other is not agent):
        return True
    return bool(context.get("nested", agent.marker_variable in started_with))


def _checkout() -> Context:
    """The git checkout that the hook runs in, its repository and its branch. Running git would take too long."""
    try:
        root, home = os.getcwd(), os.environ.get("HOME")
        # The home folder is skipped, or a dotfiles repository there would own every folder.
        while root == home or not os.path.exists(f"{root}/.git"):
            if root == (root := os.path.dirname(root)):
                return {}
        git_folder, repository = f"{root}/.git", root
        if not os.path.isdir(git_folder):
            git_folder = os.path.normpath(os.path.join(root, _first_line(git_folder).removeprefix("gitdir: ")))
            shared, is_worktree, _ = git_folder.rpartition("/worktrees/")
            if is_worktree:
                repository = os.path.dirname(shared) if os.path.basename(shared).startswith(".") else shared
        branch = _first_line(f"{git_folder}/HEAD").partition("ref: refs/heads/")[2]
    except (OSError, ValueError):
        return {}
    # The reftable format keeps the true HEAD elsewhere, and leaves this name in the file.
    return {"checkout": root, "repository": repository, "branch": "" if branch == ".invalid" else branch}


def _first_line(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))  # a named pipe must not hold the agent up
    try:
        return os.fsdecode(os.read(descriptor, 4096)).partition("\n")[0].strip()
    finally:
        os.close(descriptor)


def _call(function: str, *arguments: object) -> Context:
    module, _, name = function.partition(":")
    __import__(module)  # `importlib` itself would cost a millisecond to import
    context: Context = getattr(sys.modules[module], name)(*arguments)
    return context


def _escape(text: str) -> str:
    raw = os.fsencode(text)[:1024]
    return raw.decode() if raw.isalnum() else "%" + raw.hex("%")


def _deliver(
    credentials: tuple[str, str, str], home: str, microseconds: int, cli: str, query: str, payload: bytes
) -> None:
    url, token, seal_key = credentials
    is_own_daemon = bool(seal_key)
    answered_marker, backlog_marker = marker_paths(home, url)
    try:
        # While a courier has a backlog for this board, the payload joins the spool, which keeps the order.
        may_post = is_own_daemon or not os.path.exists(backlog_marker)
        status = _post(url, token, cli, query, payload) if may_post else b""
    except Exception:
        status = b""  # whatever went wrong, the payload goes to the spool
    is_final = status in FINAL_STATUSES
    if not (is_final and (is_own_daemon or os.path.exists(answered_marker))):
        from board.client.spooling import follow_up

        follow_up(home, url, None if is_final else (microseconds, cli, query, payload), is_held=status == b"507")


def marker_paths(home: str, url: str) -> tuple[str, str]:
    """Two empty files. The first exists once a board has answered at `url`, the second while a backlog waits for it."""
    answered = f"{home}/cache/boards/{os.fsencode(url).hex()}"
    return answered, answered + ".owed"


def own_daemon_keys(home: str, url: str) -> tuple[str, str, str] | None:
    """If `url` is this home's running daemon: its exact address, its token for posting, and its seal key.

    The token must go only to the exact address. `localhost` may also mean ::1, where anyone can listen.
    """
    try:
        with open(home + "/daemon.keys", "rb", buffering=0) as file:
            own_url, pid, token, seal_key = file.read().decode().split()[:4]
        if own_url in (url, url.replace("//localhost:", "//127.0.0.1:")):
            os.kill(int(pid), 0)
            return own_url, token, seal_key
    except (OSError, ValueError):
        pass
    return None


def _credentials(url: str, home: str) -> tuple[str, str, str]:
    """The address, the token, and the seal key, which is "" for any board but this home's."""
    return own_daemon_keys(home, url) or (url, os.environ.get("BOARD_TOKEN", "").strip(), "")


def _post(url: str, token: str, cli: str, query: str, payload: bytes) -> bytes:
    """Returns the reply's status code. The request is written by hand: importing `http.client` triples a run's time."""
    scheme, _, rest = url.rpartition("://")
    authority, slash, prefix = rest.partition("/")
    if not (rest + token).isprintable():
        return b""
    request = (
        f"POST {slash}{prefix}/hooks/{cli} HTTP/1.1\r\nHost: {authority}\r\nBoard-Hook: {query}\r\n"
        + (f"Authorization: Bearer {token}\r\n" if token else "")
        + f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\nConnection: close\r\n\r\n"
    ).encode() + payload
    deadline = time.monotonic() + TIMEOUT_SECONDS
    host, _, port = authority.partition(":")
    if scheme != "http" or host != "127.0.0.1":
        from board.client.remote import send

        return send(scheme, authority, deadline, lambda connection, until: _exchange(connection, request, until))
    connection = _socket.socket()
    connection.settimeout(TIMEOUT_SECONDS)
    connection.connect((host, int(port or 80)))
    return _exchange(connection, request, deadline)


def _exchange(connection: _socket.socket, request: bytes, deadline: float) -> bytes:
    connection.settimeout(max(deadline - time.monotonic(), 0.001))
    connection.sendall(request)
    reply = b""
    while len(reply) < 12:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (more := connection.recv(4096)):
            break
        reply += more
    return reply[9:12] if reply.startswith(b"HTTP/") else b""
