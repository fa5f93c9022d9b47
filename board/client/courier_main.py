"""The script that starts a courier: `python -I -S courier_main.py <home> <url>`."""

import os
import sys

if __name__ == "__main__":
    # This file is run from the installed package or from the hook's copy, and must import its own neighbours.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    from board.client.courier import main

    main(*sys.argv[1:])
