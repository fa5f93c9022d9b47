"""Lists the programs that a script runs, each with its folder and with what the script's exit status says about it."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from board.model.commands.syntax import Command, Pipeline, parse
from board.model.regexes import regex

Words = tuple[str, ...]

_MAX_NESTED_SHELLS = 3
_MAX_LAUNCHERS = 8
_MAX_READERS = 8
_MAX_FOLDER_CHARS = 1024

SETUP_PROGRAMS = frozenset("cd pushd popd export set unset source . echo printf true : sleep pwd mkdir date".split())
"""These fail so rarely that a script's failure is blamed on its other programs."""

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_ASSIGNMENT = regex(r"[A-Za-z_]\w*\+?=")
_PYTHON = regex(r"(?:python|pypy)[\d.]*|py")
_CONTAINER_OPTIONS = "-e --env -v --volume -w --workdir -u --user -p --name --network --env-file --platform"

# Programs that run the rest of their arguments as a command: the options that take a value, and how many other
# arguments come before that command.
_LAUNCHERS: dict[str, tuple[str, int]] = {
    **dict.fromkeys("time nohup exec setsid stdbuf xvfb-run cross-env bunx unbuffer caffeinate".split(), ("", 0)),
    **dict.fromkeys(("bundle exec", "poetry run", "pdm run", "hatch run", "pipenv run", "pipx run"), ("", 0)),
    **dict.fromkeys(("pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "npm exec", "bun x", "nyc", "c8"), ("", 0)),
    **dict.fromkeys(("mise exec", "mise x", "pixi run", "rye run"), ("-e", 0)),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), ("-n --name -p --prefix", 0)),
    **dict.fromkeys(("timeout", "gtimeout"), ("-s --signal -k --kill-after", 1)),
    **dict.fromkeys(("docker exec", "docker run", "podman exec", "podman run"), (_CONTAINER_OPTIONS, 1)),
    **dict.fromkeys(("docker-compose exec", "docker-compose run"), (_CONTAINER_OPTIONS, 1)),
    **dict.fromkeys(("uv run", "uvx"), ("--with --from --extra --group --python -p --project --package --env-file", 0)),
    "coverage run": ("--source --rcfile --include --omit", 0),
    "python": ("-W -X", 0),
    "npx": ("-p --package", 0),
    "sudo": ("-u -g", 0),
    "env": ("-u", 0),
    "nice": ("-n", 0),
    "xargs": ("-n -P -I -L -d", 0),
}
_FOLDER_OPTIONS = {"uv run": "--directory", "env": "-C", "poetry run": "-C"}
_DETACHING_OPTIONS = {"docker": ("-d", "--detach"), "podman": ("-d", "--detach"), "setsid": ("-f", "--fork")}


class Step(msgspec.Struct, frozen=True):
    """One program that a script runs."""

    words: Words = ()
    """The program's bare name and its arguments, without launchers such as `uv run`."""
    folder: str = ""
    """Absolute, or relative to the folder in which the script began."""
    outputs: Words = ()
    """The files that its output is redirected to."""
    readers: tuple[Words, ...] = ()
    """The programs that its output is piped through."""
    is_piped_to: bool = False
    shares_success: bool = True
    """Whether the script can succeed only if this program ran and succeeded."""
    owns_failure: bool = True
    """Whether the script can fail only through this program."""
    needs_previous: bool = False
    """Whether it follows `&&`."""
    is_background: bool = False
    is_repeated: bool = False
    document: str = ""
    """The text of its here-document."""

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""


class _Launch(NamedTuple):
    """A command without its variables and launchers, and what those launchers do to it."""

    words: Words
    folder: str
    is_detached: bool


class _Shell(msgspec.Struct):
    """What one command of a script leaves behind for the next."""

    folder: str = ""
    previous_folder: str = ""
    pipefail: bool = False
    errexit: bool = False
    nesting: int = 0


def steps_of(script: str) -> list[Step]:
    return list(_walk(parse(script), _Shell(), Step()))


def joined(folder: str, path: str) -> str:
    """The path as seen from the folder. The starting folder itself is ""."""
    if not (folder or path):
        return ""
    path = posixpath.normpath(path if path.startswith(("~", "$")) else posixpath.join(folder, path))
    return "" if path == "." else path[:_MAX_FOLDER_CHARS]


def _walk(pipelines: list[Pipeline], shell: _Shell, outer: Step) -> Iterator[Step]:
    """`outer` holds what is true of the whole group that these pipelines make up."""
    start = 0
    for end, pipeline in enumerate(pipelines, 1):
        if pipeline.operator in (";", "&") or end == len(pipelines):
            yield from _walk_chain(pipelines[start:end], shell, outer, end == len(pipelines))
            start = end


def _walk_chain(chain: list[Pipeline], shell: _Shell, outer: Step, is_last: bool) -> Iterator[Step]:
    """A chain is pipelines that `&&` and `||` join."""
    is_background = chain[-1].operator == "&"
    if is_background:
        shell = replace(shell)
    last_or, fallible = -2, []
    for at, pipeline in enumerate(chain):
        if pipeline.operator == "||":
            last_or = at
        if not _is_setup(pipeline):
            fallible.append(at)
    for at, pipeline in enumerate(chain):
        decides = not is_background and (is_last or (shell.errexit and at == len(chain) - 1))
        is_only_suspect = is_last and not shell.errexit and last_or < 0 and fallible == [at]
        place = replace(
            outer,
            shares_success=outer.shares_success and decides and at > last_or + 1,
            owns_failure=outer.owns_failure and decides and is_only_suspect,
            needs_previous=chain[at - 1].operator == "&&" if at else outer.needs_previous,
            is_background=outer.is_background or is_background,
        )
        if len(pipeline.commands) == 1:
            yield from _walk_command(pipeline.commands[0], shell, place)
        else:
            yield from _walk_pipe(pipeline.commands, shell, place)


def _walk_pipe(commands: list[Command], shell: _Shell, outer: Step) -> Iterator[Step]:
    programs = [_unwrapped(command.words).words for command in commands]
    for at, command in enumerate(commands):
        readers = tuple(programs[at + 1 : at + 1 + _MAX_READERS])
        # Under pipefail, `grep` fails when nothing matches, and `head` kills the program that it reads from.
        is_only_suspect = shell.pipefail and all(words[:1] in (("tee",), ("tail",), ("cat",)) for words in readers)
        place = replace(
            outer,
            readers=(readers + outer.readers)[:_MAX_READERS],
            is_piped_to=outer.is_piped_to or at > 0,
            shares_success=outer.shares_success and (shell.pipefail or not readers) and not commands[0].is_negated,
            owns_failure=outer.owns_failure and (is_only_suspect or not readers) and not commands[0].is_negated,
        )
        yield from _walk_command(command, replace(shell), place)


def _walk_command(command: Command, shell: _Shell, place: Step) -> Iterator[Step]:
    for script in command.substitutions:
        yield from _walk(script, replace(shell), replace(place, shares_success=False, owns_failure=False))
    if command.is_negated or command.grouping in ("branch", "loop"):
        is_repeated = place.is_repeated or command.grouping == "loop"
        place = replace(place, shares_success=False, owns_failure=False, is_repeated=is_repeated)
    if command.outputs:
        place = replace(place, outputs=tuple(joined(shell.folder, path) for path in command.outputs[:_MAX_READERS]))
    if command.body:
        yield from _walk(command.body, replace(shell) if command.grouping == "subshell" else shell, place)
        return
    words, moved_to, is_detached = _unwrapped(command.words)
    if is_detached:
        place = replace(place, shares_success=False, owns_failure=False, is_background=True)
    folder = joined(shell.folder, moved_to) if moved_to else shell.folder
    if words and words[0] in _SHELLS and shell.nesting < _MAX_NESTED_SHELLS and (at := _script_position(words)):
        inner = _Shell(folder, nesting=shell.nesting + 1)
        _set_options(inner, words[1:at])
        yield from _walk(parse(words[at]), inner, place)
        return
    yield replace(place, words=words, folder=folder, document=command.document)
    match words:
        case ("cd", "-") | ("popd", *_):
            shell.folder, shell.previous_folder = shell.previous_folder, shell.folder
        case ("cd" | "pushd", *arguments):
            shell.folder, shell.previous_folder = joined(folder, arguments[-1] if arguments else "~"), folder
        case ("set", *options):
            _set_options(shell, options)


def _is_setup(pipeline: Pipeline) -> bool:
    command = pipeline.commands[-1]
    if command.body:
        return False
    for word in command.words:
        if not _ASSIGNMENT.match(word):
            return word in SETUP_PROGRAMS
    return True


def _script_position(words: Words) -> int | None:
    """Where the script of `bash -lc SCRIPT` stands."""
    options = enumerate(words[:-1], 1)
    return next((after for after, word in options if word[:1] == "-" and word[1:].isalpha() and "c" in word), None)


def _set_options(shell: _Shell, options: Sequence[str]) -> None:
    is_on = True
    for option in options:
        if is_flags := option.startswith(("-", "+")):
            is_on = option[0] == "-"
        if option == "pipefail":
            shell.pipefail = is_on
        elif option == "errexit" or (is_flags and option[1:].isalpha() and "e" in option):
            shell.errexit = is_on


def _unwrapped(words: list[str]) -> _Launch:
    folder, at, is_detached = "", 0, False
    added: Words = ()
    for _ in range(_MAX_LAUNCHERS):
        while at < len(words) and "=" in words[at] and _ASSIGNMENT.match(words[at]):
            at += 1
        if at >= len(words):
            break
        program = words[at].rpartition("/")[2].removesuffix(".exe").partition("@")[0]
        if words[at : at + 2] == ["docker", "compose"]:
            program, at = "docker-compose", at + 1
        elif _PYTHON.fullmatch(program):
            program = "python"
        launcher = program if program in _LAUNCHERS else " ".join([program, *words[at + 1 : at + 2]])
        if launcher not in _LAUNCHERS or (program == "python" and "-c" in words[at : at + 3]):
            return _Launch((program, *words[at + 1 :], *added), folder, is_detached)
        valued_options, skipped = _LAUNCHERS[launcher]
        at += launcher.count(" ") + 1
        if launcher == "xargs":
            added = ("$@",)  # stands for the arguments that xargs reads from its input
        while at < len(words) and words[at].startswith("-"):
            is_detached |= words[at] in _DETACHING_OPTIONS.get(program.removesuffix("-compose"), ())
            if words[at] == _FOLDER_OPTIONS.get(launcher):
                folder, at = "".join(words[at + 1 : at + 2]), at + 1
            elif words[at] in valued_options.split():
                at += 1
            at += 1
        at += skipped
        if at >= len(words):
            return _Launch((program,), folder, is_detached)
    return _Launch((), folder, is_detached)
