"""Recognises the programs that run tests, and reads from their arguments which of the tests they run."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from board.model.commands.steps import Step, Words, joined
from board.model.regexes import regex
from board.model.suites import ALL_VARIANTS, USUAL_TESTS, Scope


class Runner(NamedTuple):
    """How one test runner is called. Each text is a list of words, separated by spaces."""

    subcommands: str = ""
    """One of these must be among its arguments. Empty if the program does nothing but run tests."""
    filters: str = ""
    """Options whose value chooses some of the tests."""
    filter_flags: str = ""
    """Options that choose some of the tests and take no value."""
    valued: str = ""
    """Other options that take a value, which must not be mistaken for a path."""
    folder: str = ""
    """Options whose value is the folder to run in."""
    no_run: str = ""
    """Arguments with which it runs no test."""
    builds: str = ""
    """Subcommands that run tests only in some projects."""
    widening: str = ""
    """Arguments with which it runs more tests than it usually does."""


_NO_RUN = frozenset(
    "--version --help -h --list --list-tests --listTests --dry-run --no-run --collect-only --showConfig --init".split()
)
_JAVASCRIPT = Runner(
    filters="-t --testNamePattern --testPathPattern --testPathPatterns --testPathIgnorePatterns -g --grep -f --fgrep "
    "--project --selectProjects --shard --exclude --test-name-pattern --changedSince",
    filter_flags="-o --onlyChanged --onlyFailures --changed --lastCommit --last-failed",
    valued="-c --config --reporter --reporters -R -r --require --import --env --environment --pool --outputFile",
    folder="--root --rootDir",
    no_run="list init bench --clearCache -V -v",
)
_RUNNERS = {
    "pytest": Runner(
        filters="-k -m --deselect --ignore --ignore-glob",
        filter_flags="--lf --last-failed --sw --stepwise --testmon",
        valued="-n -p -c -o -W -r --tb --cov --cov-report --cov-config --rootdir --junitxml --junit-xml --color "
        "--dist --log-level --log-cli-level --basetemp --import-mode --capture",
        no_run="--co --collectonly --fixtures --markers --setup-plan --setup-only --cache-show -V -VV",
    ),
    "unittest": Runner(filters="-k -p --pattern", valued="-t"),
    **dict.fromkeys(("jest", "vitest", "mocha", "ava"), _JAVASCRIPT),
    **dict.fromkeys(("playwright", "deno"), _JAVASCRIPT._replace(subcommands="test")),
    "node": _JAVASCRIPT,
    "go": Runner(
        "test",
        filters="-run -skip --run --skip -test.run -test.skip",
        filter_flags="-short",
        valued="-tags -timeout -coverprofile -covermode -coverpkg -o -bench -benchtime -ldflags -shuffle",
        folder="-C",
        no_run="-c -list -n",
    ),
    "cargo": Runner(
        "test t nextest",
        filters="-p --package --test --bin --example --exclude --skip -E",
        filter_flags="--lib --bins --doc --ignored --tests",
        valued="--features -F --target --profile --color --target-dir",
        folder="--manifest-path",
        no_run="list",
        widening="--workspace --all --all-features --include-ignored",
    ),
    "rspec": Runner(
        filters="-e --example -t --tag -P --pattern",
        filter_flags="--only-failures --next-failure -n",
        valued="-f --format -r --require -I -o --out --order",
        no_run="-v",
    ),
    "mvn": Runner(
        "test verify integration-test surefire:test",
        filters="-Dtest -Dit.test -Dgroups -pl --projects -rf",
        valued="-P -s -T",
        folder="-f --file",
        no_run="-DskipTests -DskipTests=true -Dmaven.test.skip -Dmaven.test.skip=true -v",
        builds="package install",
        widening="verify integration-test install",
    ),
    "gradle": Runner(
        "test", filters="--tests", valued="-x --exclude-task --console", folder="-p --project-dir",
        no_run="-m help", builds="build check",
    ),
    "dotnet": Runner(
        "test", filters="--filter", valued="-c --configuration -v --verbosity -l --logger -f --framework --collect",
        no_run="-t -?",
    ),
    "phpunit": Runner(filters="--filter --group --testsuite", valued="-c --configuration"),
    "ctest": Runner(filters="-R -E -L", filter_flags="--rerun-failed", valued="-C", folder="--test-dir", no_run="-N"),
    **dict.fromkeys(("mix", "swift", "bazel", "rails", "flutter", "dart", "zig"), Runner("test", "--filter --only -n")),
}  # fmt: skip
_ALIASES = {"py.test": "pytest", "mvnw": "mvn", "gradlew": "gradle", "_mocha": "mocha"}

# These programs run a script that the project defines, so only the output tells which runner that script calls.
_PACKAGE_MANAGER = _JAVASCRIPT._replace(
    filters=_JAVASCRIPT.filters + " -w --workspace --filter -F",
    valued="-c --config --reporter --loglevel",
    folder="--prefix --cwd -C --dir",
    no_run="",
)
_TASK_RUNNER = Runner(filters="-run", valued="-f --file", folder="-C --directory -d --dir", no_run="-n --just-print")
SCRIPT_RUNNERS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "turbo", "nx", "ng", "composer"), _PACKAGE_MANAGER),
    **dict.fromkeys(("make", "gmake", "just", "task", "rake", "mise"), _TASK_RUNNER),
}
_ENVIRONMENT_RUNNER = Runner(filters="-e -s -k", valued="-c -f", no_run="-l -a list --notest")

_TEST_SCRIPT = regex(r"(?:tests?|t|spec)(?:[:_-](.+))?|(e2e|unit|integration)(?:[:_-]?tests?)?")
_MAY_TEST_SCRIPTS = ("check", "ci", "verify", "validate", "all", "coverage")
_TEST_FILE = regex(r"(?:test_[\w-]+|[\w.-]+[._](?:test|spec))\.(?:py|rb|[cm]?[jt]s)")
_TEST_PROGRAM = regex(r"(?:run[_-]?)?tests?\.(?:sh|py)|run[_-]?tests")
_GRADLE_TEST_TASK = regex(r"test(?:[A-Z]\w*Test)?|(?!assemble|clean|compile|(?:un)?install|lint)[a-z]\w*Test")
_NOT_TESTS = regex(
    r"\b(?:lint|types?|typecheck|typing|mypy|format|fmt|style|docs?|build|setup|clean|deps|install|init|prepare|image"
    r"|env|db|data|fixtures|seed|reset|serve|up|down|start|stop|list|report)\b"
)
_WHOLE_PATHS = {"", "..."}
_TEST_FOLDERS = {"test", "tests", "spec"}
_MODES = {"run", "discover", "watch"}
_VARIANTS_OF_THE_USUAL = ("cov", "coverage", "run", "race", "verbose", "watch", "once")


class Invocation(NamedTuple):
    """One call of a test runner."""

    name: str
    """The runner, such as `pytest`, or the program that runs the project's script, such as `npm`."""
    folder: str
    scope: Scope
    is_script: bool = False
    is_certain: bool = True
    """False for a build such as `mvn install`, which counts only if its output tells of tests."""
    runs_tests: bool = True
    """False for a call such as `pytest --version`."""


class Arguments(NamedTuple):
    """A program's arguments, sorted by what they mean to it."""

    operands: list[str]
    filters: list[str]
    values: dict[str, str]
    folder: str


def invocation_of(step: Step) -> Invocation | None:
    name = _ALIASES.get(step.program, step.program)
    if name in SCRIPT_RUNNERS:
        return _script(step)
    if name in _RUNNERS and (name != "node" or "--test" in step.words):
        return _direct(name, step)
    if name in ("node", "ruby", "bash", "sh", "tsx") and len(step.words) > 1:
        name = step.words[1].rpartition("/")[2]
        step = replace(step, words=step.words[1:])
    if name in ("tox", "nox") or _TEST_PROGRAM.fullmatch(name) or step.words[:2] == ("manage.py", "test"):
        arguments = arguments_of(step, _ENVIRONMENT_RUNNER)
        is_certain = not any(_NOT_TESTS.match(chosen.partition("=")[2]) for chosen in arguments.filters)
        scope = _scope(arguments.operands, arguments.filters)
        return Invocation(name, step.folder, scope, True, is_certain, _runs_tests(step.words, _ENVIRONMENT_RUNNER))
    if _TEST_FILE.fullmatch(name):
        return Invocation(name, step.folder, _scope([name], list(step.words[1:])), is_script=True)
    return None


def script_name(step: Step) -> str:
    """The script or target that a program in `SCRIPT_RUNNERS` runs."""
    return next(iter(_script_arguments(step).operands), "")


def arguments_of(step: Step, runner: Runner) -> Arguments:
    filters, flags, folders, valued = _options_of(runner)
    found, folder = Arguments([], [], {}, ""), step.folder
    words: Iterator[str] = iter(step.words[1:])
    for word in words:
        option, has_value, value = word.partition("=")
        if not word.startswith(("-", "+")):
            found.operands.extend([] if word.isdigit() else [word])
        elif option in flags:
            found.filters.append(option)
        elif option in valued:
            found.values[option] = value = value if has_value else next(words, "")
            if option in filters:
                found.filters.append(f"{option}={value}")
            elif option in folders:
                folder = joined(folder, value.removesuffix("Cargo.toml").removesuffix("pom.xml"))
        elif option[:2] in filters:
            found.filters.append(f"{option[:2]}={word[2:]}")
    return Arguments(found.operands, found.filters, found.values, folder)


@functools.cache
def _options_of(runner: Runner) -> tuple[frozenset[str], ...]:
    """Its filters, its filter flags, its options for a folder, and all of its options that take a value."""
    valued = f"{runner.filters} {runner.folder} {runner.valued}"
    return tuple(frozenset(text.split()) for text in (runner.filters, runner.filter_flags, runner.folder, valued))


def _direct(name: str, step: Step) -> Invocation | None:
    runner = _RUNNERS[name]
    operands, filters, values, folder = arguments_of(step, runner)
    runs_tests, is_certain, variant = _runs_tests(step.words, runner), True, values.get("-tags", "")
    if not set(step.words).isdisjoint(runner.widening.split()):
        variant = ALL_VARIANTS
    if name in ("mvn", "gradle"):
        tasks = [task for task in operands if _is_test_task(name, task)]
        if not tasks and not set(operands) & set(runner.builds.split()):
            return None
        runs_tests = runs_tests and "test" not in (values.get("-x"), values.get("--exclude-task"))
        is_certain, operands = bool(tasks), []
        if name == "gradle":
            filters += [task.lstrip(":") for task in tasks if ":" in task.lstrip(":")]
            variant = ",".join(sorted({task.rpartition(":")[2] for task in tasks} - {"test"}))
    elif runner.subcommands:
        if not operands or operands[0] not in runner.subcommands.split():
            return None
        operands = operands[1:]
    if name == "go":
        # A package does not include those below it, unless its path ends in `/...`.
        packages = {joined("", p.removesuffix("...") if p.endswith("...") else f"{p}/*") for p in operands or ["."]}
        scope = Scope(() if "" in packages else tuple(sorted(packages)), tuple(sorted(filters)), variant)
        return Invocation(name, folder, scope, runs_tests=runs_tests)
    if name == "unittest":
        operands = [path.removesuffix(".py").replace(".", "/").lstrip("/") for path in operands]
    return Invocation(name, folder, _scope(operands, filters, variant, folder), False, is_certain, runs_tests)


def _is_test_task(name: str, task: str) -> bool:
    if name == "gradle":
        return bool(_GRADLE_TEST_TASK.fullmatch(task.rpartition(":")[2]))
    return task in _RUNNERS[name].subcommands.split()


def _script_arguments(step: Step) -> Arguments:
    arguments = arguments_of(step, SCRIPT_RUNNERS[step.program])
    operands = [operand for operand in arguments.operands if "=" not in operand]
    filters = arguments.filters + [operand for operand in arguments.operands if "=" in operand]
    if operands[:1] == ["workspace"]:
        operands, filters = operands[2:], filters + operands[1:2]
    operands = operands[1:] if operands[:1] in (["run"], ["run-script"]) else operands
    return arguments._replace(operands=operands, filters=filters)


def _script(step: Step) -> Invocation | None:
    operands, filters, _, folder = _script_arguments(step)
    if not operands:
        return None
    if operands[0] in _RUNNERS and operands[0] in step.words:  # as in `yarn jest`
        return _direct(operands[0], replace(step, words=step.words[step.words.index(operands[0]) :], folder=folder))
    is_make = step.program in ("make", "gmake")
    at = next((at for at, target in enumerate(operands) if is_make and _TEST_SCRIPT.fullmatch(target)), 0)
    script = _TEST_SCRIPT.fullmatch(operands[at])
    if not script and operands[at] not in _MAY_TEST_SCRIPTS:
        return None
    variant = (script[1] or script[2] or "") if script else ""
    is_certain = bool(script) and not _NOT_TESTS.search(variant)
    if variant in ("unit", "fast", "quick"):
        variant, filters = "", [*filters, variant]
    variant = ALL_VARIANTS if variant in ("all", "ci") else "" if variant in _VARIANTS_OF_THE_USUAL else variant
    scope = _scope([] if is_make else operands[1:], filters, variant, folder)
    name = "npm" if step.program in ("pnpm", "yarn") else step.program  # all three run the script in package.json
    return Invocation(name, folder, scope, True, is_certain, _runs_tests(step.words, SCRIPT_RUNNERS[step.program]))


def _runs_tests(words: Words, runner: Runner) -> bool:
    given = {*words, *(word.partition("=")[0] for word in words if not word.startswith("-D"))}
    return given.isdisjoint(_NO_RUN) and given.isdisjoint(runner.no_run.split())


def _scope(operands: list[str], filters: list[str], variant: str = "", folder: str = "") -> Scope:
    paths = {joined("", path.removeprefix(folder + "/") if folder.startswith("/") else path) for path in operands}
    paths -= _MODES
    if paths & _TEST_FOLDERS:
        paths.add(USUAL_TESTS)
    return Scope(() if paths & _WHOLE_PATHS else tuple(sorted(paths)), tuple(sorted(filters)), variant)
