"""What one command and its output say about tests, and which commands write files."""

import random

import pytest

from board.model.commands.effects import effects_of
from board.model.commands.scripts import command_kind
from board.model.event_codes import Result, result_of

PASSED, FAILED = "12 passed in 0.30s", "2 failed, 10 passed in 0.41s"
GO_OK, GO_FAIL = "ok  \tshop/cart\t0.2s\n", "--- FAIL: TestTax (0.00s)\nFAIL\nFAIL\tshop/tax\t0.1s\nFAIL"
CARGO = "test result: {}. {} passed; {} failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s\n"
DOTNET = "{}!  - Failed:     {}, Passed:     4, Skipped:     0, Total:     5, Duration: 9 ms - Shop.dll (net8.0)\n"


def call(command, output="", ok=True, **facts):
    event = {"kind": command_kind(command), "summary": command, "cmd": command, "detail": output, "facts": facts}
    return event if ok is None else event | {"ok": ok}


def results(*arguments, **facts):
    return " ".join(run.result for _, run in effects_of(call(*arguments, **facts)).runs)


SUMMARIES = {
    "python -m pytest": {
        "passed": [f"===== {PASSED} =====", "3 passed, 1 skipped, 2 warnings in 65.10s (0:01:05)"],
        "failed": [FAILED, "1 error in 0.05s", "4 passed, 1 error in 1s", "FAILED a/test_b.py::test_c - assert 0"],
        "unknown": ["no tests ran in 0.01s", "3 deselected in 0.01s", "2 skipped in 0.1s", "collected 12 items"],
    },
    "python3 -m unittest discover": {
        "passed": ["Ran 2 tests in 0.000s\n\nOK", "Ran 2 tests in 0.000s\n\nOK (skipped=1)"],
        "failed": ["Ran 2 tests in 0.001s\n\nFAILED (failures=1)", "FAILED (errors=1)"],
        "unknown": ["Ran 0 tests in 0.000s\n\nOK", "Ran 0 tests in 0.000s\n\nNO TESTS RAN"],
    },
    "npx jest": {
        "passed": ["Test Suites: 1 passed, 1 total\nTests:       2 passed, 2 total"],
        "failed": [
            "Tests:       1 failed, 1 passed, 2 total",
            "Test Suites: 1 failed, 1 passed, 2 total\nTests:       1 passed, 1 total",
        ],
        "unknown": ["No tests found, exiting with code 0", "Tests:       2 skipped, 2 total"],
    },
    "pnpm vitest run": {
        "passed": ["\x1b[2m      Tests \x1b[22m \x1b[1m\x1b[32m2 passed\x1b[39m\x1b[22m\x1b[90m (2)\x1b[39m"],
        "failed": [
            " Test Files  1 failed (1)\n      Tests  1 failed | 1 passed (2)",
            " Test Files  1 failed | 1 passed (2)\n      Tests  1 passed (1)",
            " Test Files  1 passed (1)\n      Tests  1 passed (1)\n     Errors  1 error",
            " Test Files  1 passed (1)\n      Tests  1 passed (1)\nType Errors  no errors\n     Errors  1 error",
            " Test Files  1 passed (1)\n      Tests  1 passed (1)\nType Errors  1 failed",
        ],
    },
    "mocha": {
        "passed": ["  2 passing (3ms)\n  1 pending\n"],
        "failed": ["  1 passing (5ms)\n  1 pending\n  1 failing\n\n  1) two:"],
        "unknown": ["  0 passing (0ms)"],
    },
    "node --test": {
        "passed": ["# pass 2\n# fail 0"],
        "failed": ["# pass 1\n# fail 1", "# pass 1\n# fail 0\n# cancelled 1"],
    },
    "go test ./...": {
        "passed": [GO_OK + "?   \tshop/cmd\t[no test files]", "ok  \tshop/cart\t(cached)"],
        "failed": [GO_OK + GO_FAIL, "FAIL\tshop/tax [build failed]\n" + GO_OK],
        "unknown": ["PASS\nok  \tshop/cart\t0.4s [no tests to run]", "--- PASS: TestTax (0.00s)"],
    },
    "cargo test": {
        "passed": [CARGO.format("ok", 2, 0) + CARGO.format("ok", 0, 0)],
        "failed": [CARGO.format("ok", 2, 0) + CARGO.format("FAILED", 1, 1), "error: could not compile `shop`"],
        "unknown": [CARGO.format("ok", 0, 0)],
    },
    "bundle exec rspec": {
        "passed": ["3 examples, 0 failures, 1 pending"],
        "failed": ["3 examples, 1 failure", "0 examples, 0 failures, 1 error occurred outside of examples"],
        "unknown": ["0 examples, 0 failures"],
    },
    "./mvnw -B clean test": {
        "passed": ["[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1\n[INFO] BUILD SUCCESS"],
        "failed": [
            "[ERROR] Tests run: 3, Failures: 0, Errors: 1, Skipped: 0\n[INFO] BUILD FAILURE",
            "[ERROR] Failed to execute goal surefire:3.2.5:test (default-test) on project a: There are test failures.",
        ],
        "unknown": ["[INFO] No tests to run.\n[INFO] BUILD SUCCESS"],
    },
    "./gradlew :app:test": {
        "passed": ["> Task :app:test\n\nBUILD SUCCESSFUL in 2s", "BUILD SUCCESSFUL in 2s"],
        "failed": ["3 tests completed, 1 failed\n\nBUILD FAILED in 2s"],
        "unknown": [
            "> Task :app:test NO-SOURCE\n\nBUILD SUCCESSFUL in 1s",
            ":test NO-SOURCE\n\nBUILD SUCCESSFUL in 1s",
        ],
    },
    "dotnet test": {
        "passed": [DOTNET.format("Passed", 0), "Test summary: total: 4, failed: 0, succeeded: 4, skipped: 0"],
        "failed": [DOTNET.format("Failed", 1) + DOTNET.format("Passed", 0), "Test Run Failed."],
    },
}


@pytest.mark.parametrize("runner", SUMMARIES)
def test_a_runners_summary_decides_where_a_pipe_hides_its_exit_status(runner):
    for expected, outputs in SUMMARIES[runner].items():
        for output in outputs:
            assert results(f"{runner} 2>&1 | tail -20", output) == expected, output
            assert results(f"{runner} 2>&1 | tail -20", output.replace("\n", "\r\n")) == expected, output


@pytest.mark.parametrize(
    ("after_success", "after_failure", "commands"),
    [
        ("passed", "failed", ["pytest", "cd a && CI=1 pytest > out.log 2>&1", "(cd a; pytest)", "ls; pytest\n"]),
        ("passed", "failed", ["set -o pipefail; pytest | tail", "bash -lc 'cd a && pytest'", "pytest && echo fine"]),
        ("passed", "failed", ["timeout -k 1 60 uv run --with x pytest", "docker compose exec -T web pytest"]),
        ("passed", "failed", ["python manage.py test", "./run_tests.sh", "pytest \\\n  -q  # | tail"]),
        ("passed", "unknown", ["ruff check . && pytest", "pytest && ruff check .", "set -e; pytest; ls"]),
        ("passed", "unknown", ["set -euo pipefail\npytest | head"]),
        ("unknown", "unknown", ["pytest | tail", "pytest || true", "pytest; ls", "pytest &", "! pytest"]),
        ("unknown", "unknown", ["pytest && echo a || echo b", "ls || pytest", "if pytest; then ls; fi"]),
        ("unknown", "unknown", ['out="$(pytest)"', "for a in b c; do pytest $a; done", "sh -c 'pytest | cat'"]),
        ("unknown", "unknown", ["docker compose exec -d web pytest", "docker run --detach shop pytest"]),
        ("unknown", "failed", ["python test_cart.py", "npm test --if-present"]),
        ("passed", "failed", ["make -k test"]),
        ("", "", ["jest -v", "gradle help --task test", "gradle assembleAndroidTest", "gradle cleanTest"]),
        ("", "", ["make test-deps", "npm run test:db:up", "dotnet test -?"]),
        ("", "", ["pytest --version", "pytest --co -q", "jest --listTests", "cargo test --no-run", "go test -c"]),
        ("", "", ["mvn verify -DskipTests", "gradle build -x test", "make -n test", "npm test -- --help"]),
        ("", "", ["cat <<EOF\npytest\nEOF", "echo 'a; pytest'", "which pytest", "npm run build", "mvn install"]),
        ("", "", ['git commit -m "$(cat <<\'EOF\'\nIt\'s "done" :)\npytest\nEOF\n)"', "npm i -D jest"]),
    ],
)
def test_an_exit_status_decides_only_where_it_is_the_runners(after_success, after_failure, commands):
    for command in commands:
        assert (results(command), results(command, ok=False)) == (after_success, after_failure), command


@pytest.mark.parametrize(
    ("command", "output", "ok", "expected"),
    [
        ("pytest -q && ruff check .", f"{PASSED}\nFound 1 error.", False, "passed"),
        ("pytest || true", FAILED, True, "failed"),
        ("pytest > out.log; tail -3 out.log", FAILED, True, "failed"),
        ("cat old.log; pytest | head -1", f"{PASSED}\ncollected 12 items", True, "unknown"),
        (f"pytest >/dev/null; echo '{PASSED}'", PASSED, True, "unknown"),
        ('pytest >/dev/null; echo "exit: $?"', "exit: 1", True, "failed"),
        ('pytest | tail -0; echo "exit: $?"', "exit: 0", True, "unknown"),
        ("pytest | grep -o '[0-9]* passed'", "10 passed", True, "unknown"),
        ("pytest -s", f"{FAILED}\n{PASSED}", True, "passed"),
        ("pytest | tail", "!!!! KeyboardInterrupt !!!!\n3 passed in 9.1s", True, "unknown"),
        ("pytest", "Exit code 143\nCommand timed out after 2m 0s", False, "unknown"),
        ("pytest", "Exit code 127\nbash: line 1: pytest: command not found", False, ""),
        ("cd api && pytest", "bash: line 1: cd: api: No such file or directory", False, ""),
        ("npm test", 'npm error Missing script: "test"', False, ""),
        ("pytest", "<tool_use_error>Sibling tool call errored</tool_use_error>", False, ""),
        ("pytest", "PreToolUse:Bash hook error: [guard.sh]: use make", False, ""),
        ("pytest", "failed to parse function arguments: missing field", False, ""),
        ("pytest", "Command rejected because it could not be parsed safely", False, ""),
        ("pytest a; pytest b", f"{FAILED}\n{PASSED}", True, "failed passed"),
        ("pytest a && pytest b", FAILED, False, "failed"),
        ("pytest | tail -1; npm test", f"{FAILED}\nTests: 4 passed, 4 total", True, "failed passed"),
        ("make test | tail", f"{FAILED}\nTests: 4 passed, 4 total", True, "failed"),
        ("make test | tail", "make: *** [Makefile:2: test] Error 1", True, "failed"),
        ("mise run lint && mise run test | tail", "[lint] ERROR task failed", False, "unknown"),
        ("mise run test | tail", "[test] FAIL\tshop/tax\t0.1s", True, "failed"),
        ("make test", "make: Nothing to be done for 'test'.", True, "unknown"),
        ("make test", "make: 'test' is up to date.", True, "unknown"),
        ("make test", "make: [Makefile:2: test] Error 1 (ignored)", True, "unknown"),
        ("make test-db", FAILED, False, "failed"),
        ("npm test", '> echo "No tests yet"\nNo tests yet', True, "unknown"),
        ("ctest", "No tests were found!!!", True, "unknown"),
        ("pytest | tail", f"!!! _pytest.outcomes.Exit: no database !!!\n{PASSED}", True, "unknown"),
        ("tox | tail", f"{PASSED}\n  py311: OK (1s)\n  py312: FAIL code 1 (1s)", True, "unknown"),
        ("dotnet test | cat", DOTNET.format("Passed", 0) + "/a/B.cs(1,9): error CS1002: ; expected", True, "unknown"),
        ("make check", FAILED, False, "failed"),
        ("go test ./... | head -3", GO_OK * 3, True, "unknown"),
        ("go test ./... | head -30", GO_OK * 3, True, "passed"),
        ("go test ./... | grep ^ok", GO_OK, True, "unknown"),
        ("go test ./... | grep -E '^(ok|FAIL)'", GO_OK, True, "passed"),
        ("go test ./... | cat", GO_OK + "... [90 lines truncated] ...", True, "unknown"),
        ("mocha | grep passing", "  1 passing (5ms)", True, "unknown"),
        ("jest --watchAll", "Tests: 1 failed, 1 total\nTests: 1 passed, 1 total", None, "passed"),
    ],
)
def test_what_a_command_and_its_output_say(command, output, ok, expected):
    assert results(command, output, ok) == expected


def test_a_run_that_has_not_ended_well_is_not_known():
    assert results("npm test", "Command running in background", detached=True) == "unknown"
    assert results("go test ./...", GO_OK, None, detached=True) == "unknown"
    assert results("pytest", "..", False, outcome="interrupted") == "unknown"
    assert results("timeout 9 pytest", "..", False, exitCode=124) == "unknown"
    assert results("pytest", "", False, outcome="denied") == results("pytest", "", None, pending=True) == ""


def test_an_events_own_result_is_ok_only_if_its_tests_or_checks_passed():
    assert result_of(call("pytest | tail", FAILED)) is Result.FAILED
    assert result_of(call("pytest | tail", PASSED)) is result_of(call("ruff check .")) is Result.OK
    assert result_of(call("pytest | head -1")) is result_of(call("ruff check . | tail")) is Result.UNKNOWN


def test_commands_that_plainly_write_files():
    writing = [
        *("sed -i 's/a/b/' cart.py", "sed -i '' -e s/a/b/ cart.py", "perl -pi -e s/a/b/ cart.py", "rm cart.py"),
        *("cat > cart.py <<EOF\nx\nEOF", "echo x >> .env", "echo x | tee cart.py", "./make_it > src/build/cart.go"),
        *("git checkout -- .", "git -C a apply b", "git stash pop", "git reset --hard", "patch -p1 < fix.diff"),
        *("ruff format .", "ruff check --fix", "npx prettier --write .", "cargo fmt", "npm run format", "mv a b"),
        *("find . -exec sed -i s/a/b/ {} +", "ls | xargs sed -i s/a/b/", "sed -i s/a/b/ $FILE"),
        *("awk -i inplace 1 a.py", "cat a | sed s/a/b/ > b.json", "git show HEAD:a.json > a.json", "git pull --stat"),
        *("curl -o a.js http://a.test", "find . -name '*.py' -delete", "dd if=a of=b", "ruby -i -pe 1 a.rb"),
        *("gh pr checkout 3", "sd a b cart.py", "ls | xargs rm", "python -c \"Path('a').open('w')\""),
        "python3 - <<EOF\nopen('cart.py', 'w').write('x')\nEOF",
    ]
    reading = [
        *("git apply --stat a", "find . -name '*.pyc' -delete", "curl -o /dev/null http://a.test", "ls | sd a b"),
        *("sed -n 1p cart.py", "echo 'a > b'", "ls 2>/dev/null >&2", "git diff > a.txt", "rm -rf .pytest_cache"),
        *("pytest > out.txt", "pytest | tee out.txt", "pytest | tail > out.txt", "cat <<EOF\na > b\nEOF"),
        *("git checkout -b fix", "git commit -am x", "git stash list", "git restore --staged a", "git apply --check a"),
        *(
            "ruff format --check .",
            "cargo fmt -- --check",
            "gofmt -l .",
            "npm run format:check",
            "python -c 'print(1)'",
        ),
    ]
    assert [command for command in writing if not effects_of(call(command)).writes] == []
    assert [command for command in reading if effects_of(call(command)).writes] == []
    assert not effects_of(call("ruff format .", "3 files left unchanged")).writes


def test_malformed_commands_never_raise_and_never_pass_without_evidence():
    pieces = [
        *"()|&;<>\"'`$\\#{}!\n ",
        *"pytest npm go test cd if fi do done for sed -i git bash -c << $( uv run".split(),
    ]
    rng = random.Random(1)
    commands = [rng.choice(["", " "]).join(rng.choices(pieces, k=rng.randrange(14))) for _ in range(2000)]
    for command in [*commands, "(" * 5000, '"$(' * 5000, "pytest|" * 2000, "cd a;" * 2000]:
        assert "passed" not in results(command, ok=False), command
        assert result_of(call(command, ok=None) | {"kind": "test"}) is Result.UNKNOWN, command
