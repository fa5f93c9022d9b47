import pytest

from board.model.commands.scripts import command_kind


@pytest.mark.parametrize(
    ("kind", "commands"),
    [
        (
            "test",
            ["pytest -q", "cd a && uv run python -m pytest", "CI=1 npm run test:unit", ".venv/bin/pytest", "go test"],
        ),
        ("check", ["ruff check .", "npx tsc --noEmit", "cargo clippy", "make lint"]),
        ("git", ["git commit -m 'make test; pytest'", "gh pr view 3"]),
        ("command", ["grep -r pytest .", "echo 'git status'", "cat test_cart.py", "pip install pytest", "gitk", ""]),
    ],
)
def test_commands_get_the_kind_of_the_program_that_they_run(kind, commands):
    assert [command_kind(command) for command in commands] == [kind] * len(commands)
