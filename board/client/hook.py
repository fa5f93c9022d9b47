"""The hook that an agent CLI runs for each event: `python -S -E hook.py <cli> [ask]`, with the payload on stdin.

It runs thousands of times a day beside the agent, and a main script is compiled on every run. So this file holds only
what a delivery to a local daemon needs, and imports nothing that costs time. The rest is in SLOW_MODULES, which the
installed copy carries as text and compiles only when it needs them.
"""

import _socket
import os
import sys
import time

# `board connect` fills in these three in the copy that it installs.
CONNECTED_URL = "http://127.0.0.1:26071"
CONNECTED_HOME = "~/.agent-board"
CARRIED_SOURCES: "dict[str, str]" = {}

SLOW_MODULES = {
    "board.model.masking": "../model/masking.py",
    "board.client.launch": "launch.py",
    "board.client.destination": "destination.py",
    "board.client.spooling": "spooling.py",
    "board.client.courier": "courier.py",
    "board.client.remote": "remote.py",
    "board.client.asking": "asking.py",
}
# Seconds. Starting up and spooling have to fit in the rest of 200 ms.
PATIENCE = 0.11
# Delivered, or refused for a reason that a second try would not change.
SETTLED = (b"204", b"400", b"413", b"422")
VARIABLES = {
    "agent": "BOARD_AGENT_ID",
    "name": "BOARD_AGENT_NAME",
    "model": "BOARD_MODEL",
    "task": "BOARD_TASK",
    "entrypoint": "CLAUDE_CODE_ENTRYPOINT",
    "pane": "TMUX_PANE",
}


def agent_pid(cli: str) -> str:
    """The parent of the shell that ran us, or "" where that may be something other than the agent."""
    parent = os.environ.get("BOARD_HOOK_PARENT", "")
    if not parent.isdigit() or parent in ("0", "1"):
        return ""
    if cli == "claude" and "CLAUDE_PID" in os.environ:
        # Alone it would not do: a release that does not set it inherits that of an outer session.
        return parent if os.environ["CLAUDE_PID"] == parent else ""
    return "" if os.environ.get("CLAUDE_CODE_SHELL_PREFIX") else parent


def facts(cli: str) -> "dict[str, str]":
    known = {key: os.environ.get(name, "") for key, name in VARIABLES.items()}
    known["host"] = _socket.gethostname()
    pid = known["pid"] = agent_pid(cli)
    try:
        known["pidns"] = str(os.stat("/proc/self/ns/pid").st_ino)
        if pid:
            # Hooks are started with no terminal, so it has to be read off the agent.
            stdin = os.readlink(f"/proc/{pid}/fd/0")
            known["tty"] = stdin if stdin.startswith(("/dev/pts/", "/dev/tty")) else ""
            with open(f"/proc/{pid}/environ", "rb") as started_with:
                # Claude Code sets this itself. One that was born with it was started from inside another.
                known["nested"] = "1" if b"\0CLAUDE_CODE_ENTRYPOINT=cli\0" in b"\0" + started_with.read() else ""
    except OSError:
        pass
    if cli == "claude" and "CODEX_THREAD_ID" not in os.environ:
        return known
    load("board.client.launch")
    from board.client.launch import corrected

    return corrected(cli, known, VARIABLES)


def escape(text: str) -> str:
    raw = os.fsencode(text)[:1024]
    return raw.decode() if raw.isalnum() else "%" + raw.hex("%")


def exchange(link: _socket.socket, request: bytes, deadline: float) -> bytes:
    """Send the request and give the reply's status code."""
    link.settimeout(max(deadline - time.monotonic(), 0.001))
    link.sendall(request)
    reply = b""
    while len(reply) < 12:
        link.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (more := link.recv(4096)):
            break
        reply += more
    return reply[9:12] if reply.startswith(b"HTTP/") else b""


def home() -> str:
    return os.path.expanduser(os.environ.get("BOARD_HOME") or CONNECTED_HOME)


def destination() -> "tuple[str, str, str]":
    """The address and token, and a seal only where that is this home's living daemon."""
    port = os.environ.get("BOARD_PORT")
    url = (os.environ.get("BOARD_URL") or (f"http://127.0.0.1:{port}" if port else CONNECTED_URL)).strip().rstrip("/")
    try:
        with open(home() + "/daemon.keys", "rb", buffering=0) as file:
            own_url, pid, token, seal = file.read().decode().split()[:4]
        os.kill(int(pid), 0)
        if own_url in (url, url.replace("//localhost:", "//127.0.0.1:")):
            return own_url, token, seal
    except (OSError, ValueError):
        pass
    return url, os.environ.get("BOARD_TOKEN", "").strip(), ""


def post(url: str, token: str, cli: str, query: str, payload: bytes) -> bytes:
    scheme, _, rest = url.rpartition("://")
    authority, slash, prefix = rest.partition("/")
    if not (rest + token).isprintable():
        return b""
    request = (
        f"POST {slash}{prefix}/hooks/{cli} HTTP/1.1\r\nHost: {authority}\r\nBoard-Hook: {query}\r\n"
        + (f"Authorization: Bearer {token}\r\n" if token else "")
        + f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\nConnection: close\r\n\r\n"
    ).encode() + payload
    deadline = time.monotonic() + PATIENCE
    host, _, port = authority.partition(":")
    if scheme != "http" or host != "127.0.0.1":
        load("board.client.remote")
        from board.client.remote import send

        return send(scheme, authority, deadline, lambda link, until: exchange(link, request, until))
    link = _socket.socket()
    link.settimeout(PATIENCE)
    link.connect((host, int(port or 80)))
    return exchange(link, request, deadline)


def load(name: str) -> None:
    """Make one of SLOW_MODULES importable without its package, which may be gone and is slow to import."""
    source = CARRIED_SOURCES.get(name)
    if source is None:
        with open(os.path.join(os.path.dirname(__file__), SLOW_MODULES[name]), encoding="utf-8") as file:
            source = file.read()
    for needed in SLOW_MODULES:
        if f"from {needed} import" in source and needed not in sys.modules:
            load(needed)
    module = sys.modules[name] = type(sys)(name)
    exec(source, module.__dict__)


def deliver(microseconds: int, cli: str, query: str, payload: bytes) -> None:
    url, token, seal = destination()
    known = f"{home()}/cache/boards/{os.fsencode(url).hex()}"
    try:
        is_settled = (seal or not os.path.exists(known + ".owed")) and post(url, token, cli, query, payload) in SETTLED
    except Exception:
        is_settled = False  # whatever kept it from the daemon, the spool is the answer
    if not (is_settled and (seal or os.path.exists(known))):
        load("board.client.spooling")
        from board.client.spooling import follow_up

        follow_up(__file__, home(), url, None if is_settled else (microseconds, cli, query, payload))


def main() -> None:
    microseconds = time.time_ns() // 1000
    cli = sys.argv[1]
    known = facts(cli)
    query = f"at={microseconds // 10**6}.{microseconds % 10**6:06}"
    query += "".join([f"&{key}={escape(value)}" for key, value in known.items() if value])
    payload = sys.stdin.buffer.read()
    deliver(microseconds, cli, query, payload)
    # A headless run shows no dialog, and would just hang.
    if "ask" in sys.argv[2:] and known["entrypoint"] == "cli" and not known.get("nested"):
        load("board.client.asking")
        from board.client.asking import ask

        os.write(1, ask(*destination(), cli, query, payload))


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # no traceback, no other exit code, and no time spent on shutting the interpreter down
