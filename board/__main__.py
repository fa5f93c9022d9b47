"""The `board` command's entry. It answers `board status` without importing click, which would take most of its time."""

import os
import sys


def main() -> None:
    options = [arg for arg in sys.argv[2:] if arg != "--json"]
    if sys.argv[1:2] == ["status"] and (not options or (len(options) == 2 and options[0] == "--home")):
        from board.cli.status_bar import print_status

        sys.exit(print_status(options[1] if options else None, "--json" in sys.argv))
    if "_BOARD_COMPLETE" in os.environ:
        from board.cli.completion import register_shells

        register_shells()
    from board.cli.main import main as run_command

    run_command(prog_name="board")


if __name__ == "__main__":
    main()
