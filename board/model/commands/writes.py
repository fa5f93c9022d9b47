"""Recognises the shell commands that plainly write files. What a project's own program writes cannot be told."""

import re

from msgspec.structs import replace

from board.model.commands.runners import SCRIPT_RUNNERS, Runner, arguments_of, script_name
from board.model.commands.steps import Step, joined
from board.model.regexes import regex

# Logs, caches and build products: changing these changes no test's result.
_BY_PRODUCT = regex(
    r"\.(?:log|out|err|tmp|bak|orig|pid|pyc|prof|patch|diff)$|^/dev/|^\$\{?\w{0,20}(?:TMP|TEMP|LOG|OUT)|^~/\."
    r"|(?:^|/)(?:\.git|\.coverage|\.\w{1,20}_cache|\.cache|__pycache__|node_modules|\.venv|htmlcov)(?:/|$)"
    r"|^(?:coverage|dist|build|target|tmp|logs?)(?:/|$)"
)
_WRITING_CODE = regex(
    r"""\.write_(?:text|bytes)\(|\bopen\((?:[^()\n]{1,200}, ?)?(?:mode=)?["'][wa]b?["']|writeFile(?:Sync)?\("""
)
# An entry of a temporary folder, or a hidden entry of a home, which is where agents keep their plans and notes.
_SCRATCH = regex(r"(?:(?:/private)?(?:/tmp|/var/tmp|/var/folders)/|/(?:root|(?:home|Users)/[^/]++)/\.)[^/]++")
_TEXT_PROGRAMS = frozenset("echo printf cat sed awk jq yq sort head tail grep tr cut envsubst base64 curl".split())
_SOURCE_FILE = regex(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|h|cpp|php|swift|sh|sql|toml|ya?ml)$")
_DATA_FILE = regex(r"\.(?:json|ini|cfg|conf|env|xml|html|css|csv|lock)$")
_IN_PLACE = regex(r"-[nprsuEw0l]*i|--in-place")
_FIXING_SCRIPT = regex(r"(?:fmt|format|fix|generate|codegen)(?:[:_-](?!check)\w+)?|\w+[:_-]fix")

_CHECKS_ONLY = frozenset("--check --check-only --diff --dry-run --verify-no-changes --help --version".split())
_FORMATTERS = frozenset(("black", "isort", "rustfmt", "patch", "apply_patch", "pyupgrade"))
_FORMATTING_SUBCOMMANDS = {
    "ruff": "format",
    "go": "fmt fix generate",
    "cargo": "fmt fix",
    "dotnet": "format",
    "deno": "fmt",
    "mix": "format",
    "terraform": "fmt",
}
_FIXING_OPTIONS = {
    **dict.fromkeys(("ruff", "eslint", "stylelint", "golangci-lint", "cargo", "oxlint"), "--fix"),
    **dict.fromkeys(("prettier", "biome"), "--write -w --apply --fix"),
    **dict.fromkeys(("gofmt", "goimports", "gofumpt", "shfmt"), "-w"),
    **dict.fromkeys(("clang-format", "autopep8", "yapf", "autoflake", "yq"), "-i --in-place"),
    **dict.fromkeys(SCRIPT_RUNNERS, "--fix --write"),
    "rubocop": "-a -A --autocorrect --autocorrect-all --auto-correct",
}
_GIT = Runner(valued="-c -m", folder="-C")
_GIT_WRITERS = ("apply", "am", "merge", "rebase", "pull", "cherry-pick", "revert", "mv")
_NOTHING_CHANGED = regex(r"^(?:\d+ files? left unchanged|Already up.to.date|All checks passed!)", re.MULTILINE)
_SOMETHING_CHANGED = regex(r"reformatted|[Ff]ixed|files? changed")


def written_paths(step: Step) -> list[str]:
    """The files that the step writes. A folder stands for files in it that the command does not name."""
    paths = [joined(step.folder, path) for path in _written_operands(step)]
    if step.outputs:
        # Most programs' redirected output is a report, unless it goes to a source file.
        is_text = not step.program or step.program in _TEXT_PROGRAMS or step.words[:2] == ("git", "show")
        paths[:0] = [
            path
            for path in step.outputs
            if _SOURCE_FILE.search(path) or (is_text and (not step.is_piped_to or _DATA_FILE.search(path)))
        ]
    if not paths:
        return paths
    inside = step.folder + "/" if step.folder else ""
    return [path for path in paths if not _BY_PRODUCT.search(path.removeprefix(inside))]


def inline_writers(steps: list[Step], command: str) -> list[int]:
    """The positions of the interpreters whose program stands in the command itself, if that program writes a file."""
    inline = [
        at
        for at, step in enumerate(steps)
        if step.program in ("python", "node") and step.words[1:2] in ((), ("-",), ("-c",), ("-e",))
    ]
    return inline if inline and _WRITING_CODE.search(command) else []


def says_nothing_changed(step: Step, output: str) -> bool:
    """Whether the step is a formatter or a merge whose output says that it had nothing to do."""
    tells = step.program in ("ruff", "black") or step.words[:2] in (("git", "pull"), ("git", "merge"))
    if not tells or _SOMETHING_CHANGED.search(output):
        return False
    is_check = {"check", "--fix"} & set(step.words)
    return any(line.startswith("All") == bool(is_check) for line in _NOTHING_CHANGED.findall(output))


def is_scratch(path: str, project_folders: set[str]) -> bool:
    """Whether the path is temporary or an agent's own, and far from the folders where the session works or tests.

    A session in `/tmp/shop/api` may well test `/tmp/shop/lib`, so all of `/tmp/shop` counts as its project.
    """
    entry = _SCRATCH.match(path + "/-")
    if entry is None or not any(folder.startswith("/") for folder in project_folders):
        return False
    top = entry[0].removeprefix("/private") + "/"
    folders = (folder.removeprefix("/private").rstrip("/") + "/" for folder in project_folders if folder)
    return not any(folder.startswith(top) or top.startswith(folder) for folder in folders)


def _written_operands(step: Step) -> list[str]:
    program, arguments = step.program, step.words[1:]
    operands = [word for word in arguments if word and not word.startswith("-")]
    if not _CHECKS_ONLY.isdisjoint(arguments):
        return []
    if program in ("rm", "mv", "tee", "truncate", "touch"):
        return operands
    if program in ("cp", "ln", "rsync", "install"):
        return operands[:1] if "-t" in arguments[:1] else operands[-1:]
    if program == "dd":
        return [word.removeprefix("of=") for word in operands if word.startswith("of=")]
    if program in ("curl", "wget"):
        saved = arguments_of(step, Runner(valued="-o --output" if program == "curl" else "-O")).values.values()
        return [path for path in saved if _SOURCE_FILE.search(path)]
    if (program in ("awk", "gawk") and "inplace" in arguments) or (program == "sd" and len(operands) > 2):
        return operands[-1:]
    if step.words[:3] == ("gh", "pr", "checkout"):
        return ["."]
    if program == "find" and "-delete" in arguments:
        return [joined(operands[0], name) for name in operands[1:] if _SOURCE_FILE.search(name)]
    if program in ("sed", "gsed", "perl", "ruby") and any(map(_IN_PLACE.match, arguments)):
        files = arguments_of(step, Runner(valued="-e -f" if "sed" in program else "-e -f -pe -E")).operands
        files = [file for file in files if file]
        return (files if "-e" in arguments or "-pe" in arguments else files[1:]) or ["."]
    if program == "find" and "-exec" in arguments and arguments.count("-exec") < 4:
        command = arguments[arguments.index("-exec") + 1 :]
        return ["."] if command[:1] != ("rm",) and _written_operands(replace(step, words=command)) else []
    if program == "git":
        git = arguments_of(replace(step, folder=""), _GIT)
        return [git.folder or "."] if _git_writes(git.operands, set(arguments)) else []
    formats = (
        program in _FORMATTERS
        or (operands and operands[0] in _FORMATTING_SUBCOMMANDS.get(program, "").split())
        or (program in _FIXING_OPTIONS and not set(arguments).isdisjoint(_FIXING_OPTIONS[program].split()))
        or (program in SCRIPT_RUNNERS and _FIXING_SCRIPT.fullmatch(script_name(step)))
    )
    return ["."] if formats else []


def _git_writes(operands: list[str], arguments: set[str]) -> bool:
    match operands:
        case ["checkout" | "switch", *targets]:
            is_new_branch = bool(arguments & {"-b", "-B", "-c", "-C"})
            return len(targets) > 1 or not is_new_branch
        case ["stash", *action]:
            return not action or action[0] in ("push", "save", "pop", "apply")
        case ["restore", *_]:
            return not arguments & {"--staged", "-S"} or bool(arguments & {"--worktree", "-W"})
        case ["reset", *_]:
            return "--hard" in arguments
        case ["clean", *_]:
            return not any(word.startswith("-") and "n" in word for word in arguments)
        case ["apply", *_] if arguments & {"--stat", "--numstat"}:
            return False
        case [subcommand, *_]:
            return subcommand in (*_GIT_WRITERS, "rm") and "--cached" not in arguments
    return False
