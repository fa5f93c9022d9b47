"""Reads facts about other processes for the hook, which cannot use psutil. A pid is text, and "" means unknown."""

import os

TERMINAL_DEVICES = ("/dev/pts/", "/dev/tty")


def hook_parent() -> str:
    """The parent of the shell that runs the hook. The hook's command line passes it in."""
    return os.environ.get("BOARD_HOOK_PARENT", "")


def terminal_of(pid: str) -> str:
    try:
        stdin = os.readlink(f"/proc/{pid}/fd/0")
    except OSError:
        return ""
    return stdin if stdin.startswith(TERMINAL_DEVICES) else ""


def pid_namespace() -> str:
    try:
        return str(os.stat("/proc/self/ns/pid").st_ino)
    except OSError:
        return ""


def arguments_of(pid: str) -> list[str]:
    return _proc_fields(pid, "cmdline") or _ps(pid, "args").split()


def environment_of(pid: str) -> dict[str, str]:
    """The variables that the process started with, without those that it set later."""
    return dict(entry.partition("=")[::2] for entry in _proc_fields(pid, "environ"))


def parent_of(pid: str) -> str:
    status = "".join(_proc_fields(pid, "stat")).rpartition(")")[2].split()
    parent = status[1] if status else _ps(pid, "ppid").strip()
    return "" if parent in ("0", "1") else parent


def foreground_group_of(pid: str) -> str:
    """The process group that is in front on the process's terminal."""
    status = "".join(_proc_fields(pid, "stat")).rpartition(")")[2].split()
    return status[5] if status else _ps(pid, "tpgid").strip()


def _proc_fields(pid: str, name: str) -> list[str]:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return [field for field in os.fsdecode(file.read()).split("\0") if field]
    except OSError:
        return []


def _ps(pid: str, column: str) -> str:
    """The fallback for systems with no /proc."""
    if not pid.isdigit() or os.path.exists("/proc/self/cmdline"):
        return ""
    with os.popen(f"ps -ww -o {column}= -p {pid}", "r") as output:
        return output.read()
