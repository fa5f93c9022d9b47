import contextlib
import json
from collections import defaultdict

import pytest

from board.store.tokens import Tokens
from board.system.home import Home
from tests.notify.sinks import Sink
from tests.soak.comparing import differences
from tests.support import Daemon, eventually


class Outputs:
    """Has a board forward to a second one and notify a webhook, and checks at the end what both were told."""

    def __init__(self, daemon, receiver, sink):
        self._daemon, self._receiver, self._sink = daemon, receiver, sink
        self._expected = set()
        daemon.name, daemon.share = "soak", "all"
        token = Tokens(Home(receiver.home).state).create(daemon.name, ["post"])
        forwarding = daemon.cli("forward", receiver.url, "--share", daemon.share, env={"BOARD_TOKEN": token})
        assert forwarding.returncode == 0, forwarding.stderr
        (daemon.home / "config.toml").write_text(
            f'[[notify]]\nwebhook = "http://{sink.address}/ok"\nafter_seconds = 0\n'
        )

    def cause_notifications(self):
        """One new session waits and one fails. A third is answered in the same batch, which must tell nobody."""
        asks, fails, answered = (f"{name}-{len(self._expected)}" for name in ("asks", "fails", "answered"))
        steps = {asks: ["wait"], fails: ["error"], answered: ["wait", "edit"]}
        self._daemon.send([{"session": one, "kind": kind} for one in steps for kind in ("prompt", *steps[one])])
        self._expected |= {("waiting", asks), ("failed", fails)}

    def check(self, *, may_repeat):
        """A notification that was on its way at a kill may come again, with the same id."""
        eventually(lambda: self._daemon.get("/healthz")["caughtUp"], seconds=120)
        eventually(lambda: json.loads(self._daemon.cli("forward", "--json").stdout)["behind"], 0, seconds=300)
        eventually(lambda: list(differences(self._receiver, [self._daemon])), [], seconds=120)
        eventually(lambda: set(self._ids()), self._expected, seconds=300)
        assert {len(set(ids) if may_repeat else ids) for ids in self._ids().values()} == {1}
        assert "Traceback" not in self._receiver.output()

    def _ids(self):
        ids = defaultdict(list)
        for told in self._sink.got("/ok"):
            ids[told["type"], told["session"] and told["session"]["id"]].append(told["id"])
        return ids


@pytest.fixture
def outputs(daemon, tmp_path):
    with contextlib.closing(Daemon(tmp_path / "receiver")) as receiver, contextlib.closing(Sink()) as sink:
        yield Outputs(daemon, receiver.start("--no-follow"), sink)
