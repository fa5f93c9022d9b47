"""Tells the hook how a Codex or Gemini process was started, and which of its variables are another run's.

The installed hook carries this source, so it imports nothing that costs time.
"""

import os

# An agent sets one of these for the commands that it runs.
INSIDE_AN_AGENT = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI")
GEMINI_HEADLESS = ("-p", "--prompt", "--acp", "--experimental-acp")
GEMINI_VALUED = ("-m", "--model", "-r", "--resume", "-i", "--prompt-interactive", "-e", "--approval-mode")
MOST_ANCESTORS = 32


def corrected(cli: str, known: "dict[str, str]", variables: "dict[str, str]") -> "dict[str, str]":
    """`variables` names the one that each fact came from."""
    parent = os.environ.get("BOARD_HOOK_PARENT", "")
    arguments = arguments_of(parent)
    if cli == "codex" and (not arguments or is_shared_server(arguments)):
        # One server runs the sessions of every terminal, with the environment of the first.
        return {"host": known["host"]}
    if "CODEX_THREAD_ID" in os.environ and (server := shared_server_above(parent)):
        # An agent that one of those sessions starts inherits it too. Only a value that differs was meant for it.
        first = environment_of(server)
        inherited = [key for key, name in variables.items() if not first or first.get(name) == known[key]]
        known = known | {key: "" for key in inherited if key != "entrypoint"}
    if cli == "claude":
        return known
    born_with = environment_of(parent)
    nested = any(name in born_with for name in INSIDE_AN_AGENT)
    opened = codex_opening(arguments) if cli == "codex" else gemini_opening(arguments, parent)
    return known | {"entrypoint": opened, "nested": "1" if nested else ""}


def is_shared_server(arguments: "list[str]") -> bool:
    """One that speaks on its standard streams belongs to the program that started it."""
    listens = any(word.startswith(("unix:", "ws:", "--listen=unix:", "--listen=ws:")) for word in arguments)
    return "app-server" in arguments and (listens or "--managed-daemon" in arguments)


def shared_server_above(pid: str) -> str:
    for _ in range(MOST_ANCESTORS):
        pid = parent_of(pid)
        if not pid or is_shared_server(arguments_of(pid)):
            return pid
    return ""


def codex_opening(arguments: "list[str]") -> str:
    """The rollout tells the rest."""
    command = next((word for word in arguments[1:] if word != "--no-daemon"), "")
    return "headless" if command in ("exec", "e", "review") else ""


def gemini_opening(arguments: "list[str]", pid: str) -> str:
    script = next((index for index, word in enumerate(arguments) if index and not word.startswith("-")), None)
    if script is None:
        return ""
    given = arguments[script + 1 :]
    if any(word.partition("=")[0] in GEMINI_HEADLESS for word in given):
        return "headless"
    try:
        streams = [os.readlink(f"/proc/{pid}/fd/{number}") for number in (0, 1)]
    except OSError:
        return ""
    if not all(stream.startswith(("/dev/pts/", "/dev/tty")) for stream in streams):
        return "headless"
    # A bare prompt opens the terminal in some releases, and runs once in others.
    pairs = zip(["", *given], given, strict=False)
    has_prompt = any(not word.startswith("-") and before not in GEMINI_VALUED for before, word in pairs)
    return "" if has_prompt or "true" in (os.environ.get("CI"), os.environ.get("GITHUB_ACTIONS")) else "terminal"


def arguments_of(pid: str) -> "list[str]":
    return fields_of(pid, "cmdline") or ps(pid, "args").split()


def environment_of(pid: str) -> "dict[str, str]":
    return dict(entry.partition("=")[::2] for entry in fields_of(pid, "environ"))


def parent_of(pid: str) -> str:
    status = "".join(fields_of(pid, "stat")).rpartition(")")[2].split()
    parent = status[1] if status else ps(pid, "ppid").strip()
    return "" if parent in ("0", "1") else parent


def fields_of(pid: str, name: str) -> "list[str]":
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return [field for field in os.fsdecode(file.read()).split("\0") if field]
    except OSError:
        return []


def ps(pid: str, column: str) -> str:
    """For systems with no /proc."""
    if not pid.isdigit() or os.path.exists("/proc/self/cmdline"):
        return ""
    with os.popen(f"ps -ww -o {column}= -p {pid}", "r") as output:
        return output.read()
