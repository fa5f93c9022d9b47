"""A command whose reader has gone, as in `board demo | head -1`, ends without a word."""

import os
import subprocess
import sys

import pytest

PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'


@pytest.mark.parametrize("command", ["demo", "status", "mcp", "token create ci --scope read"])
def test_a_closed_pipe_ends_the_command_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as output:
        arguments = [sys.executable, "-m", "board", *command.split()]
        done = subprocess.run(arguments, input=PING, stdout=output, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.stderr, done.returncode in (0, 1)) == ("", True)
