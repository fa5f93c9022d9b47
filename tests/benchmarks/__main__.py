"""Runs each benchmark module in this folder, or those that are named, in a process of its own."""

import subprocess
import sys
from pathlib import Path

MAIN_GUARD = 'if __name__ == "__main__":'

modules = [path for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if MAIN_GUARD in path.read_text()]
names = [path.stem for path in modules]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. There are: {', '.join(names)}.")
failed = []
for name in sys.argv[1:] or names:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"\nFell short or failed: {', '.join(failed)}" if failed else 0)
