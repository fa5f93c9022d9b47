"""Finds the steps of a command that set out to make a commit or a pull request, as far as the command's text tells."""

from typing import Literal, NamedTuple

from board.model.commands.steps import SETUP_PROGRAMS, Step, Words, joined
from board.model.regexes import regex

_GLOBAL_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "-R", "--repo")
_VALUED_LETTERS = "mFCct"
_VALUED = frozenset(
    "--message --file --reuse-message --reedit-message --template --author --date --fixup --squash --trailer".split()
)
_COMMITS_NOTHING = frozenset(
    "--dry-run --help -h --short --porcelain --long --no-commit --abort --quit --ff-only".split()
)
_OPENS_NOTHING = frozenset("--dry-run --web -w --help -h".split())
_OPENERS = (("gh", "pr", "create"), ("gh", "pr", "new"), ("glab", "mr", "create"))
_READERS = frozenset("cat tail head grep egrep rg sed awk less more bat ls find wc sort jq tee test [".split())
_SILENT_PROGRAMS = frozenset({"", "rm", "mv", "cp", "touch", "chmod", "ls", "exit", "test", "[", *SETUP_PROGRAMS})
_GIT_PRINTERS = frozenset("show grep cat-file notes rebase am submodule bisect".split())
_GIT_LISTERS = _GIT_PRINTERS | {"log", "reflog", "diff", "stash"}
_NAMES_A_MAKER = regex("commit|create|cherry-pick|revert|merge")
_GIT_MOVERS = frozenset("rebase am stash restore commit-tree update-ref".split())
_OTHER_COMMITTERS = frozenset("jj hg sl svn gt but cz git-cz".split())
_UNEXPANDED = regex(r"\$[\w({]|`")
_MOST_ATTEMPTS = 100


class GitCall(NamedTuple):
    """A call of git or gh, without the options that come before the subcommand."""

    subcommand: str
    arguments: Words
    folder: str


_NO_CALL = GitCall("", (), "")


class Attempt(NamedTuple):
    """A step that makes a commit if it succeeds."""

    at: int
    kind: Literal["commit", "amend", "derived"]
    subcommand: str
    folder: str
    subject: str
    """Empty unless the command spells out the message."""
    has_message: bool
    is_quiet: bool


def git_call(step: Step) -> GitCall:
    """For any other program, all the fields are empty."""
    if step.program not in ("git", "gh", "glab"):
        return _NO_CALL
    folder, at = step.folder, 1
    while at < len(step.words):
        word = step.words[at]
        if not word.startswith("-"):
            return GitCall(word, step.words[at + 1 :], folder)
        if word == "-C":
            folder = joined(folder, "".join(step.words[at + 1 : at + 2]))
        at += 2 if word in _GLOBAL_VALUED else 1
    return GitCall("", (), folder)


def commit_attempts(steps: list[Step]) -> list[Attempt]:
    attempts = []
    for at, step in enumerate(steps):
        subcommand, arguments, folder = git_call(step)
        if step.program != "git" or subcommand not in ("commit", "cherry-pick", "revert", "merge"):
            continue
        options = _options(arguments)
        is_staged_only = {"commit": "", "merge": "--squash"}.get(subcommand, "-n") in options
        if is_staged_only or not _COMMITS_NOTHING.isdisjoint(options):
            continue
        is_own = subcommand == "commit" or "--continue" in options
        kind: Literal["commit", "amend", "derived"] = "amend" if "--amend" in options else "commit"
        attempts.append(
            Attempt(
                at,
                kind if is_own else "derived",
                subcommand,
                folder,
                subject=_subject(steps, at, options) if subcommand in ("commit", "merge") else "",
                has_message="--no-edit" not in options or not options.keys().isdisjoint(("-m", "--message", "-F")),
                is_quiet="-q" in options or "--quiet" in options,
            )
        )
    return attempts[:_MOST_ATTEMPTS]


def opens_pull_request(step: Step) -> bool:
    if step.program == "git":
        return False
    subcommand, arguments, _ = git_call(step)
    return (step.program, subcommand, *arguments[:1]) in _OPENERS and _OPENS_NOTHING.isdisjoint(arguments)


def used_pull_request(step: Step) -> str | None:
    """For a step such as `gh pr edit 12`, the number or URL that it gives, or else an empty text."""
    subcommand, arguments, _ = git_call(step) if step.program == "gh" else _NO_CALL
    if subcommand != "pr" or arguments[:1] in (("create",), ("new",), ("list",)):
        return None
    return "".join(arguments[1:2]).removeprefix("#")


def may_print_anything(step: Step) -> bool:
    """Whether the step's output could hold a line that only looks like a new commit or pull request."""
    if step.outputs or step.program in _SILENT_PROGRAMS or step.words == ("cat",) or _is_loop_head(step):
        return False
    subcommand, arguments, _ = git_call(step)
    if step.program == "git":
        return subcommand in _GIT_PRINTERS or any(word.startswith(("--format", "--pretty")) for word in arguments)
    return not (opens_pull_request(step) or (step.is_piped_to and step.program in _READERS))


def only_reads(steps: list[Step]) -> bool:
    """For a command with no attempt: whether it lists, reads or quotes something, and runs no unknown program."""
    known = _READERS | _SILENT_PROGRAMS | {"git", "gh"}
    is_known = all(step.program in known and git_call(step).subcommand != "api" for step in steps)
    return is_known and any(map(_lists_or_quotes, steps))


def _lists_or_quotes(step: Step) -> bool:
    if step.program == "gh" or (step.program in _READERS and not step.is_piped_to):
        return True
    return git_call(step).subcommand in _GIT_LISTERS or any(map(_NAMES_A_MAKER.search, step.words))


def may_move_edits(step: Step) -> bool:
    """Whether the step may commit edits in a way that the board cannot follow, or may put them aside."""
    subcommand, arguments, _ = git_call(step)
    if step.program == "git":
        if subcommand == "stash":
            return arguments[:1] not in (("list",), ("show",))
        is_discard = subcommand in ("reset", "checkout") and not {"--hard", "--", "."}.isdisjoint(arguments)
        return is_discard or subcommand in _GIT_MOVERS
    if step.program in _READERS or step.program in _SILENT_PROGRAMS or step.program in ("gh", "pre-commit"):
        return False
    return step.program in _OTHER_COMMITTERS or any("commit" in word for word in step.words)


def _is_loop_head(step: Step) -> bool:
    return step.is_repeated and step.words[1:2] == ("in",)


def _options(arguments: Words) -> dict[str, str]:
    """Each option with its first value. Letters that share a dash, as in `-qam`, are taken apart."""
    options: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if word == "--":
            break
        if word.startswith("--"):
            name, has_value, value = word.partition("=")
            options.setdefault(name, next(words, "") if name in _VALUED and not has_value else value)
        elif word.startswith("-"):
            for end, letter in enumerate(word[1:], 2):
                takes_value = letter in _VALUED_LETTERS
                options.setdefault(f"-{letter}", (word[end:] or next(words, "")) if takes_value else "")
                if takes_value or letter in "SuX":
                    break
    return options


def _subject(steps: list[Step], at: int, options: dict[str, str]) -> str:
    """Git's subject is the message's first paragraph, on one line."""
    message = options.get("-m") or options.get("--message", "")
    document = steps[at - 1].document if at and steps[at - 1].words == ("cat",) else ""
    if message == "$()":
        message = document
    elif "-" in (options.get("-F"), options.get("--file")):
        message = document if steps[at].is_piped_to else steps[at].document
    elif _UNEXPANDED.search(message):
        return ""
    return " ".join(message.strip().partition("\n\n")[0].split())
