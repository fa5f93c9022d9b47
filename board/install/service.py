"""The daemon as a service of the user's login: a systemd user unit, or a launchd agent."""

import os
import plistlib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from board.agents.catalog import AGENTS
from board.system.home import Home

NAME = "agent-activity-board"


class Call(NamedTuple):
    """One command to the service manager."""

    words: tuple[str, ...]
    may_fail: bool = False
    until: Literal["succeeds", "fails"] | None = None
    """The command is repeated until it does this."""
    failure: str = ""
    """What it means if that never happens."""


class Service(NamedTuple):
    """A service's file, and the commands that start and stop the service."""

    path: Path
    content: bytes
    start: tuple[Call, ...]
    """Run after the file is written."""
    stop: tuple[Call, ...]
    """Run before the file is removed."""
    clean_up: tuple[Call, ...]
    """Run after the file is removed."""
    logs: str


def service_for(platform: str, home: Home, serve_flags: Sequence[str]) -> Service:
    """Raises ValueError for a system with neither systemd nor launchd, or a path that a service file cannot hold."""
    # -P: a folder named `board` where the service starts must not take the package's place.
    command = [sys.executable, "-P", "-m", "board", "serve", "--no-open", "--home", str(home.root), *serve_flags]
    names = [name for agent in AGENTS for name in agent.folder_variables]
    variables = {name: str(Path(value).expanduser().absolute()) for name in names if (value := os.environ.get(name))}
    # A login service starts with a bare PATH, on which the agents' programs would not be found.
    variables["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    for text in (*command, *variables.values()):
        if re.search("[\x00-\x1f\x7f\ud800-\udfff]", text):
            raise ValueError(f"a service file cannot hold {text!r}: it has a control character or is not UTF-8")
    if platform == "darwin":
        return _launchd(command, variables, home)
    if platform == "linux":
        return _systemd(command, variables)
    raise ValueError("a service needs systemd or launchd: on this system, have `board serve --no-open` run at login")


def _systemd(command: Sequence[str], variables: Mapping[str, str]) -> Service:
    # systemd refuses a program whose path has a quote or a backslash, however escaped. An argument may have them.
    words = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    lines = [
        "[Unit]",
        "Description=Agent activity board",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word.replace("$", "$$")) for word in words),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        f"SyslogIdentifier={NAME}",
        "Restart=on-failure",
        "RestartSec=5",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    config = Path(chosen) if os.path.isabs(chosen := os.environ.get("XDG_CONFIG_HOME", "")) else Path.home() / ".config"
    unit, systemctl = f"{NAME}.service", ("systemctl", "--user")
    reload = Call((*systemctl, "daemon-reload"))
    return Service(
        path=config / "systemd" / "user" / unit,
        content="\n".join([*lines, ""]).encode(),
        start=(reload, Call((*systemctl, "enable", unit)), Call((*systemctl, "restart", unit))),
        stop=(Call((*systemctl, "disable", "--now", unit)),),
        clean_up=(reload,),
        logs=f"`journalctl --user -u {NAME}`",
    )


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _launchd(command: Sequence[str], variables: Mapping[str, str], home: Home) -> Service:
    log = str(home.root / "service.log")
    agent = {
        "Label": NAME,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(variables),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    path, domain = Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist", f"gui/{os.getuid()}"
    is_loaded = ("launchctl", "print", f"{domain}/{NAME}")
    unload = (
        Call(("launchctl", "bootout", f"{domain}/{NAME}"), may_fail=True),  # fails if no service is loaded
        # `bootout` returns while the service is still stopping, and would then also remove one that is loaded anew.
        Call(is_loaded, until="fails", failure="launchd has not finished stopping the board: try again in a moment"),
    )
    start = (
        *unload,
        Call(("launchctl", "enable", f"{domain}/{NAME}")),
        Call(("launchctl", "bootstrap", domain, str(path))),
        Call(is_loaded, until="succeeds", failure="launchd has not loaded the service, so the board is stopped"),
    )
    return Service(path, plistlib.dumps(agent), start, stop=unload, clean_up=(), logs=log)
