"""`board completion`, and what each shell needs to complete `--option=value`."""

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
    shell_complete,
)


class _Bash(BashComplete):
    """bash makes the `=` a word of its own, which click would take for the option's value."""

    def get_completion_args(self) -> tuple[list[str], str]:
        words, start = super().get_completion_args()
        return [word for word in words if word != "="], start


class _ReplacesWholeWord(ShellComplete):
    """zsh and fish replace all of `--option=va`, so each suggestion must repeat the option."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        option, equals, _ = incomplete.partition("=")
        items = super().get_completions(args, incomplete)
        for item in items:
            if equals and option.startswith("--") and item.type == "plain":
                item.value = f"{option}={item.value}"
        return items


class _Zsh(_ReplacesWholeWord, ZshComplete):
    pass


class _Fish(_ReplacesWholeWord, FishComplete):
    pass


def register_shells() -> None:
    for shell in (_Bash, _Zsh, _Fish):
        add_completion_class(shell)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete the board's commands, options and sessions.

    Add one line to your shell's file:

    \b
      ~/.bashrc                   eval "$(board completion bash)"
      ~/.zshrc, after compinit    eval "$(board completion zsh)"
      ~/.config/fish/config.fish  board completion fish | source
    """
    shell_complete(context.find_root().command, {}, "board", "_BOARD_COMPLETE", f"{shell}_source")
