"""Installs the hook in the board's home, where it keeps working after the package is moved, upgraded or removed.

    hooks/python        a link to the interpreter
    hooks/hook.py       the script that the agents' settings name; it imports the hook from:
    hooks/lib-<hash>/   copies of the hook's modules, named by a hash of their content

A new release gets a new folder, and then the script is replaced by a rename. So a hook that runs meanwhile imports
either the old modules or the new ones, never a mixture.
"""

import compileall
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Literal

from board.agents.catalog import AGENTS
from board.agents.shared.hook_files import HookCalls
from board.agents.spec import AgentSpec
from board.install.connect.agent_cli import CLIS, AgentCli, FilesCli, SettingsCli
from board.install.connect.own_files import BLANK_STAMP
from board.install.connect.settings import APPROVAL_SUFFIX, SIGNATURE
from board.install.files import write_whole
from board.system.home import Home

_MODEL_MODULES = "masking masking_positions masking_rules masking_scan".split()
_CLIENT_MODULES = "asking courier courier_main destination hook processes relay remote spooling transport".split()
_UNUSED_AFTER_SECONDS = 24 * 60 * 60  # the longest that a courier runs
_SCRIPT = """\
# The agent activity board's hook. `board connect` writes this file.
import sys

sys.path[0] += "/{library}"
from board.client.hook import Agent, main

URL = {url!a}
HOME = {home!a}
AGENTS = {{
{agents}}}
main(URL, HOME, AGENTS)
"""


@dataclass(frozen=True)
class HookCopy:
    """The copy of the hook in one home, and the shell commands that run it."""

    home: Home

    @property
    def script(self) -> Path:
        return self.home.root / "hooks" / "hook.py"

    @property
    def interpreter(self) -> Path:
        """A link, so that the command stays the same when Python moves."""
        return self.script.with_name("python")

    # These commands must not change between releases. A CLI may tie the user's trust to a command's text, and runs a
    # hook that is in two scopes once only if both commands are equal.

    def command(self, cli: str) -> str:
        """A shell line that is silent, reads all of stdin and exits 0, even when the script or Python has gone."""
        line, known = _silently(self._invocation(cli)), CLIS[cli]
        if isinstance(known, SettingsCli) and known.hooks.uses_login_shell:
            line = f"exec /bin/sh -c {shlex.quote(line)}"
        return f"{line} {SIGNATURE}"

    def asking_command(self, cli: str) -> str:
        """The command for a permission request. It prints the owner's answer, and does not ignore TERM."""
        return f"exec 2>/dev/null; {self._invocation(cli)}{APPROVAL_SUFFIX}"

    def status_command(self, cli: str) -> str:
        """Sends a status line's input, which it reads from stdin."""
        return shlex.join([*self._arguments(cli), "status-line"])

    def _invocation(self, cli: str) -> str:
        return "BOARD_HOOK_PARENT=$PPID " + shlex.join(self._arguments(cli))

    def _arguments(self, cli: str) -> list[str]:
        return [str(self.interpreter), "-S", "-E", str(self.script), cli]

    def own_files(self, cli: FilesCli) -> Mapping[str, str]:
        """The text of each file that makes the CLI run this hook, by name. Their stamps are still blank."""

        def shell(event: str) -> str:
            invocation = f"BOARD_HOOK_EVENT={shlex.quote(event)} {self._invocation(cli.name)}"
            return f"{_silently(invocation)} # {BLANK_STAMP}"

        javascript = (
            f"// `board connect {cli.name}` wrote this file, and `board disconnect {cli.name}` removes it.\n"
            f"// {BLANK_STAMP}\n"
            f"const boardRelayCommand = {json.dumps([*self._arguments(cli.name), 'relay'])};\n"
        ) + resources.files(__package__).joinpath("send_to_board.js").read_text(encoding="utf-8")
        return cli.hooks.contents(HookCalls(shell, javascript))

    def install(self, url: str) -> None:
        self.home.create()
        self.script.parent.mkdir(mode=0o700, exist_ok=True)
        sources = _sources()
        library = self.script.with_name(_library_name(sources))
        self._remove_unused_libraries(keep=library)
        installed = _read_library(library)
        for name, source in sources.items():
            if installed.get(name) != source:
                write_whole(library / name, source)
        # On a disk that is nearly full, Python can leave a compiled module cut short, and never imports it again.
        # So the hook must not be the first to compile a module, least of all one that it needs only for spooling.
        compileall.compile_dir(library, quiet=2, force=True)
        write_whole(self.script, self._script_text(url, library.name).encode())
        link = self.interpreter.with_name(f".python-{os.getpid()}")
        # The Python behind a virtual environment outlasts that environment, and the hook needs no package.
        link.symlink_to(getattr(sys, "_base_executable", sys.executable))
        link.replace(self.interpreter)

    def condition(self) -> Literal["current", "other release", "damaged"]:
        """Compares the installed files with what this release would install, whatever address they were given."""
        text = self.script.read_text(encoding="utf-8", errors="replace")
        if "\nCARRIED_SOURCES = {'board." in text:
            return "other release"  # the first release installed the hook as one file
        library = re.search(r"/(lib-[0-9a-f]+)", text)
        if not library or _library_name(_read_library(self.script.with_name(library[1]))) != library[1]:
            return "damaged"
        if library[1] != _library_name(_sources()):
            return "other release"
        url_line = re.compile(r"^URL = .*", re.MULTILINE)
        return "current" if url_line.sub("", text) == url_line.sub("", self._script_text("", library[1])) else "damaged"

    def _script_text(self, url: str, library: str) -> str:
        agents = "".join(f"    {spec.name!a}: Agent({_agent_arguments(spec)}),\n" for spec in AGENTS)
        return _SCRIPT.format(library=library, url=url, home=str(self.home.root), agents=agents)

    def _remove_unused_libraries(self, keep: Path) -> None:
        """Once the script has been unchanged for a day, nothing can still be running from a folder it does not name."""
        if self.script.is_file() and time.time() - self.script.stat().st_mtime > _UNUSED_AFTER_SECONDS:
            script = self.script.read_bytes()
            for library in self.script.parent.glob("lib-*"):
                if library != keep and os.fsencode(library.name) not in script:
                    shutil.rmtree(library, ignore_errors=True)


def _silently(invocation: str) -> str:
    # A CLI that exits sends TERM to its async hooks, and KILL over a second later. That is enough time to spool.
    return f"exec >/dev/null 2>&1; trap '' HUP TERM; {invocation} || cat; exit 0"


def _agent_functions(cli: AgentCli) -> dict[str, Callable[..., object]]:
    approval = cli.hooks.approval if isinstance(cli, SettingsCli) else None
    functions: dict[str, Callable[..., object] | None] = {
        "describe_launch": cli.hooks.describe_launch,
        "drop_inherited": cli.hooks.drop_inherited,
        "is_dialog_open": approval.is_dialog_open if approval else None,
    }
    return {name: function for name, function in functions.items() if function}


def _agent_arguments(spec: AgentSpec) -> str:
    """The arguments of `hook.Agent`, as source text. An agent with no hook is listed too, for its marker."""
    arguments = {"marker_variable": next(iter(spec.session_variables), "")}
    if cli := CLIS.get(spec.name):
        approval = cli.hooks.approval if isinstance(cli, SettingsCli) else None
        arguments["dialog_entrypoint"] = approval.entrypoint if approval else ""
        arguments |= {name: f"{each.__module__}:{each.__name__}" for name, each in _agent_functions(cli).items()}
    return ", ".join(f"{name}={value!a}" for name, value in arguments.items() if value)


def _sources() -> dict[str, bytes]:
    """The content of each file of the hook's library, by its relative path."""
    modules = [f"board.model.{name}" for name in _MODEL_MODULES] + [f"board.client.{name}" for name in _CLIENT_MODULES]
    modules += [function.__module__ for cli in CLIS.values() for function in _agent_functions(cli).values()]
    sources = {}
    for module in modules:
        package, _, name = module.rpartition(".")
        path = PurePosixPath(*package.split("."), f"{name}.py")
        sources[str(path)] = resources.files(package).joinpath(path.name).read_bytes()
        # The packages are left empty, because `board.client` itself is too slow for the hook to import.
        sources |= {str(folder / "__init__.py"): b"" for folder in path.parents[:-1]}
    return sources


def _read_library(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def _library_name(sources: Mapping[str, bytes]) -> str:
    return "lib-" + hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]
