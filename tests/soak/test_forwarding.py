"""Three members in network namespaces forward to a receiver, through kills, cut links and a restored backup."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from board.team.cluster import NOT_INSTALLED, find_programs
from tests.soak.network import CONFINED


@pytest.mark.parametrize(("receiver", "kills", "seed"), [("team", 50, 1), ("laptop", 20, 2)])
def test_the_receiver_ends_equal_to_its_members_and_holds_no_withheld_word(request, tmp_path, receiver, kills, seed):
    if not request.config.getoption("--soak"):
        pytest.skip("It takes minutes: run `make soak`.")
    if receiver == "team" and find_programs() is None:
        pytest.skip(NOT_INSTALLED)
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("Only root on Linux can make its network namespaces.")
    run = [sys.executable, "-m", "tests.soak.forwarding_faults", tmp_path, receiver, str(kills), str(seed)]
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    subprocess.run([*CONFINED, *run], cwd=Path(__file__).parents[2], env=environment, check=True)
