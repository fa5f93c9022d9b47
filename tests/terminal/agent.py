"""A small terminal program that stands in for an agent: `agent.py FOLDER`.

It shows the file `screen`, with `{spinner}` and `{clock}` kept moving, and appends each byte that it reads to `typed`.
Like a real agent it echoes text, unless the screen is a menu, which hides the cursor and takes the arrows.
"""

import itertools
import os
import re
import select
import subprocess
import sys
import time
import tty
from pathlib import Path

folder = Path(sys.argv[1])
tty.setcbreak(0)
tty_settings = tty.tcgetattr(0)
tty_settings[0] &= ~tty.ICRNL
tty.tcsetattr(0, tty.TCSANOW, tty_settings)
os.write(1, b"\x1b[?2004h")
(folder / "pid").write_text(str(os.getpid()))
typed, drawn = b"", None
for frame in itertools.count():
    screen = (folder / "screen").read_text()
    cursor = "\x1b[?25l" if "{menu}" in screen else "\x1b[?25h"
    if "{menu}" in screen:
        menu = "  1. Yes\n> 2. No" if typed.count(b"\x1b[B") % 2 else "> 1. Yes\n  2. No"
        screen = "Next question: which branch?" if typed.endswith(b"1") else screen.replace("{menu}", menu)
    else:
        screen += "\n: " + re.sub(r"\x1b\[20[01]~|\r", "", typed.decode(errors="replace"))
    screen = screen.replace("{spinner}", "|/-\\"[frame % 4]).replace("{clock}", time.strftime("%H:%M:%S"))
    if screen != drawn:
        os.write(1, f"{cursor}\x1b[H{screen}".replace("\n", "\x1b[K\n").encode() + b"\x1b[J")
        drawn = screen
    if select.select([0], [], [], 0.07)[0]:
        typed += os.read(0, 65536)
        (folder / "typed").write_bytes(typed)
    if (order := folder / "order").exists() and (not order.read_text().startswith("on text") or typed):
        words = order.read_text().removeprefix("on text").split()
        order.unlink()
        if words[0] == "exec":
            os.execvp(words[1], words[1:])
        subprocess.run(words, check=False)
