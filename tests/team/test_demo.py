"""`board team demo`, which `make team` runs."""

import os
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import unquote

from tests.support import BOARD, bearer, eventually


def test_the_sample_members_forward_and_ctrl_c_leaves_nothing(postgres, daemon, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    command = [*BOARD, "team", "demo", "--no-open", "--port", str(daemon.port)]
    options = {"env": daemon.env | {"HOME": str(empty), "TMPDIR": str(empty)}, "start_new_session": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as demo:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := demo.stdout.readline()):
                printed += line
            assert "Sign in" in printed, printed
            daemon.http.headers.update(bearer(re.search(r"board_\w{48}", printed)[0]))
            eventually(
                lambda: {row["owner"]: bool(row["title"]) for row in daemon.rows().values() if not row["parent"]},
                {"shop-team": True, "build-box": True, "data-team": False, "web-team": False},
            )
        finally:
            os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        assert ("Traceback" not in demo.stdout.read(), demo.wait()) == (True, 0)
    assert list(empty.iterdir()) == []
    assert not Path(unquote(re.search(r"host=([^&]+)", printed)[1])).exists()
