"""Tells a test run, a check and a git command from other shell commands, by the program that is run."""

import re

_QUOTED = re.compile(r"""'[^']*'|"[^"\\]*+(?:\\.[^"\\]*+)*+"|<<.*""", re.DOTALL)
_SEPARATOR = re.compile(r"[;&|()\n]+")
_PREFIX = re.compile(
    r"(?:\w+=\S*|sudo|env|time|nice|timeout \S+|npx|bunx|uvx|xvfb-run|bundle exec|-\S+"
    r"|(?:uv|poetry|pdm|hatch|pipenv) run|(?:pnpm|yarn) (?:exec|dlx)|python[\d.]*(?: -[A-Za-ln-z]\S*)* -m) "
)
_RUNNER = (
    r"(?:npm|pnpm|yarn|bun|deno|make|just|task|rake|go|cargo|mvnw?|gradlew?|dotnet|mix|swift|bazel)(?: -\S+| run)*"
)
_KINDS = {
    "test": re.compile(
        r"(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|playwright test|node --test"
        rf"|{_RUNNER} (?:test|tests|nextest)(?:[:_-]\S+)?"
        r"|(?:python[\d.]*|node|ruby) (?:\S*/)?(?:test_\S+|\S+[._]test\.\w+))(?: |$)"
    ),
    "check": re.compile(
        r"(?:ruff|mypy|pyright|flake8|pylint|eslint|tsc|shellcheck|golangci-lint|rubocop|pre-commit"
        rf"|{_RUNNER} (?:lint|check|clippy|vet|typecheck)(?:[:_-]\S+)?)(?: |$)"
    ),
    "git": re.compile(r"(?:git|gh)(?: |$)"),
}


def command_kind(command: str) -> str:
    programs = [_program(part) for part in _SEPARATOR.split(_QUOTED.sub("''", command[:4000]))]
    return next((kind for kind, pattern in _KINDS.items() if any(map(pattern.match, programs))), "command")


def _program(part: str) -> str:
    """Drops the wrappers, variables and folders that come before the program's name."""
    words = " ".join(part.split()[:16])
    while True:
        first, space, rest = words.partition(" ")
        words = (first if "=" in first else first.rpartition("/")[2]) + space + rest
        prefix = _PREFIX.match(words)
        if prefix is None:
            return words
        words = words[prefix.end() :]
