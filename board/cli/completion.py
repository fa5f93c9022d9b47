"""`board completion`."""

import click
from click.shell_completion import shell_complete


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
