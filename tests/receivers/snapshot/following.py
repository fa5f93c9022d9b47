"""Runs the real snapshot receiver on an in-process engine, without a server."""

import asyncio

from board.receivers.snapshot.receiver import SnapshotReceiver


class Following:
    """Follows one agent, and reads its stores only when the test calls `catch_up`."""

    def __init__(self, spec, engine, max_age_days=None):
        self.spec, self.engine, self.max_age_days = spec, engine, max_age_days
        self.receiver = SnapshotReceiver(spec, engine.parts, max_age_days)
        self._runner = asyncio.Runner()
        self.run = self._runner.run

    def catch_up(self):
        self.run(self.receiver.catch_up())
        assert self.receiver.caught_up
        return self.engine

    def failure_reasons(self):
        return [failure.reason for failure in self.receiver.failures]

    def restart(self, how="cleanly"):
        if how != "killed":
            self.run(self.engine.parts.syncer.sync())
        self.engine.restart(how)
        self.receiver = SnapshotReceiver(self.spec, self.engine.parts, self.max_age_days)
        return self

    def close(self):
        self._runner.close()
